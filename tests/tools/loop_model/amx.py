#!/usr/bin/env python3
"""Prints the modelled speed of the compiled AMX kernels, beside the AVX-512 ones and the targets.

It needs a CPU with AVX2. All figures come from golden_cove.py. None is a speed on silicon.
"""

import argparse
import re
import struct
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import core
import golden_cove

REGISTERS = [
    f"r{name}" for name in (*range(8, 16), "di", "si", "bp", "bx", "dx", "ax", "cx", "sp", "ip")
]
RECORD = struct.Struct(f"{len(REGISTERS)}q")
HEAD_SIZE = 128
SLOW_TILE_LOAD = 33  # the manual's cycles for TILELOADDT1, which passes the first-level cache by

# Times the VNNI kernel's multiply-adds per cycle. The other formats have a float scale per 32.
TARGETS = {r"\w+_K|IQ(?!4_NL)\w+|TQ\w+|P?Q2_0|Q1_0": 2.5, r"\w+": 1.4}

Trace = list[tuple[str, dict[str, int]]]


@dataclass(frozen=True)
class Speed:
    """Multiply-adds per cycle."""

    variant: str
    cached: float
    slow_loads: float


def target_of(name: str) -> float:
    return next(target for pattern, target in TARGETS.items() if re.fullmatch(pattern, name))


@cache
def code_of(probe: Path) -> dict[int, str]:
    return {at: text for code in core.disassemble(probe).values() for at, text in code.items()}


def run(probe: Path, *arguments: object) -> tuple[list[Trace], dict[str, int]]:
    """The pieces that a probe traces, and the first number that it prints after each word."""
    result = subprocess.run([probe, *map(str, arguments)], capture_output=True, check=False)
    if result.returncode:
        raise SystemExit(f"the probe failed on {arguments} with status {result.returncode}")
    lines = [line.split() for line in reversed(result.stdout.decode().splitlines())]
    numbers = {words[0]: int(words[1]) for words in lines}
    pieces: list[Trace] = [[]]
    for record in RECORD.iter_unpack(result.stderr):
        if record[-1]:
            registers = dict(zip(REGISTERS, record, strict=True))
            pieces[-1].append((code_of(probe)[record[-1] - numbers["module"]], registers))
        else:
            pieces.append([])
    return pieces[:-1], numbers


def trace(probe: Path, kernel: core.Kernel, depth: int, columns: int) -> list[Trace]:
    """The unpacking and the multiply of one job."""
    return run(probe, "kernels", kernel.variant, kernel.format, depth, columns)[0]


class Model:
    def __init__(self, probe: Path, n: int) -> None:
        self.probe, self.n = probe, n
        self.multiplies: dict[tuple[object, ...], list[int]] = {}

    def speed(self, kernel: core.Kernel) -> Speed:
        # Formats share multiplies, so a short job tells whether this one has been modelled.
        short, depth = 256, kernel.panel_depth or core.GEMV_DEPTH
        columns = min(self.n, kernel.columns)
        unpack, sample = trace(self.probe, kernel, short, columns)
        key = (depth, *(text for text, _ in sample))
        if key not in self.multiplies:
            _, multiply = trace(self.probe, kernel, depth, columns)
            loads = [golden_cove.TILE_LOAD_CYCLES] + [SLOW_TILE_LOAD] * ("/amx/" in kernel.variant)
            self.multiplies[key] = [golden_cove.model_cycles(multiply, load) for load in loads]
        unpacking = golden_cove.model_cycles(unpack) * depth / short if kernel.panel_depth else 0
        jobs, products = -(-self.n // kernel.columns), kernel.rows * depth * self.n
        speeds = [products / (unpacking + jobs * cycles) for cycles in self.multiplies[key]]
        return Speed(kernel.variant, speeds[0], speeds[-1])

    def ranked(self, kernels: list[core.Kernel], pattern: str) -> list[Speed]:
        speeds = [self.speed(kernel) for kernel in kernels if re.match(pattern, kernel.variant)]
        return sorted(speeds, key=lambda speed: -speed.cached)


def print_attention(probe: Path) -> None:
    core.print_heading(
        f"Modelled, head size {HEAD_SIZE}, multiply-adds per cycle", "Q·K", "weights by V"
    )
    for variant in ("attention-tiles/amx/r192", "attention-tiles/avx512bw/r192"):
        pieces, numbers = run(probe, HEAD_SIZE, variant, "BF16")
        speeds = [numbers["products"] / golden_cove.model_cycles(piece) for piece in pieces]
        core.print_row("BF16", variant, *(f"{speed:.0f}" for speed in speeds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the native build folder")
    parser.add_argument("--all", action="store_true", help="every AMX variant, not only the widest")
    parser.add_argument("--format", nargs="+", metavar="NAME")
    parser.add_argument("-n", type=int, default=core.PROMPT_COLUMNS, help="columns")
    parser.add_argument("--attention", action="store_true", help="its kernels, and no others")
    args = parser.parse_args()
    if args.attention:
        print_attention(args.build / "tests/attention_probe")
        return 0

    probe = args.build / "tests/loop_probe"
    kernels = [
        kernel
        for kernel in core.parse_kernels(core.output_of([probe, "list"]))
        if kernel.layout == "packed" and kernel.format in (args.format or [kernel.format])
    ]
    if not any("/amx/" in kernel.variant for kernel in kernels):
        parser.error("no AMX kernel takes such a format")
    # The kernels that can be the fastest at this n.
    is_prompt = args.n >= core.PROMPT_COLUMNS
    rivals = r"\w+/avx512vnni/\w+k4096" if is_prompt else r".*/avx512vnni/(16x8|32x4-|48x4)"
    contenders = r"\w+/amx/" if args.all else r"\w+/amx/32x32k2048"

    model = Model(probe, args.n)
    core.print_heading(
        f"Modelled, n = {args.n}, multiply-adds per cycle",
        *("AMX", "VNNI", "ratio", "target", "ratio with slow tile loads"),
    )
    misses = []
    for name in dict.fromkeys(kernel.format for kernel in kernels):
        own = [kernel for kernel in kernels if kernel.format == name]
        amx, rival = model.ranked(own, contenders), model.ranked(own, rivals)[0].cached
        for speed in amx if args.all else amx[:1]:
            figures = f"{speed.cached:.0f}", f"{rival:.0f}", f"{speed.cached / rival:.2f}"
            target = target_of(name) if is_prompt else ""
            core.print_row(name, speed.variant, *figures, target, f"{speed.slow_loads / rival:.2f}")
        if is_prompt and amx[0].cached < target_of(name) * rival:
            misses.append(name)
    if misses:
        print("Below target:", ", ".join(misses), file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
