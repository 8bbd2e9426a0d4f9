#!/usr/bin/env python3
"""Prints the modelled speed of attention's Arm or POWER kernels, as a share of the fp32 peak.

All figures come from llvm-mca. None is a speed on silicon.
"""

import argparse
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import arm
import core
import power

TARGET = 0.7  # for the kernels of prompts


@dataclass(frozen=True)
class Subject:
    variant: str
    cache: str
    peaks: dict[str, int]  # fp32 multiply-adds per cycle, by llvm-mca's name of the CPU


NEON = {"neoverse-n1": 8, "neoverse-v1": 16, "neoverse-v2": 16}
SUBJECTS = {
    "arm": [
        Subject("attention-tiles/neon/r192", "F16", NEON),
        Subject("attention-tiles/sdot/r192", "Q8_0", NEON),
        Subject("attention-stream/neon/r32", "F16", NEON),
        Subject("attention-stream/sdot/r32", "Q8_0", NEON),
    ],
    "power": [
        Subject("attention-tiles/mma/r192", "F16", {"pwr10": 32}),
        Subject("attention-stream/vsx/r32", "F16", {"pwr10": 16}),
        Subject("attention-stream/vsx/r32", "Q8_0", {"pwr10": 16}),
    ],
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=SUBJECTS)
    parser.add_argument("build", type=Path, help="its build folder")
    parser.add_argument("--head-size", type=int, default=128, metavar="N")
    parser.add_argument("--first", action="store_true", help="only the first variant and CPU")
    args = parser.parse_args()

    is_arm = args.architecture == "arm"
    target = arm.target_of(args.build, 0) if is_arm else power.target_of(args.build)
    target = replace(target, probe=args.build / "tests/attention_probe")
    limit = 1 if args.first else None
    missed = False
    core.print_heading(f"Modelled, head size {args.head_size}", "CPU", "Q·K", "weights by V")
    for subject in SUBJECTS[args.architecture][:limit]:
        request = [str(args.head_size), subject.variant, subject.cache]
        traces, lines = core.trace_pieces(target, request)
        products = next(int(line.split()[1]) for line in lines if line.startswith("products "))
        for cpu, peak in list(subject.peaks.items())[:limit]:
            cycles = core.model_cycles(target, cpu, traces)
            shares = [products / cycles[trace] / peak for trace in traces]
            core.print_row(subject.cache, subject.variant, cpu, *(f"{s:.0%}" for s in shares))
            missed |= "tiles" in subject.variant and min(shares) < TARGET
    if missed:
        print(f"Below the target of {TARGET:.0%}", file=sys.stderr)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
