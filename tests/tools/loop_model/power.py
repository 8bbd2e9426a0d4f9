#!/usr/bin/env python3
"""Prints the modelled speed of the compiled POWER10 kernels, beside their targets.

All figures come from llvm-mca's pwr10 model. None is a speed on silicon.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import core
from core import print_heading, print_row

GER = r"(pm)?xv\w+ger"
# Arithmetic and permutes. Silicon has four vector pipes for them; the model has four of each kind.
VECTOR = r"(?!xv\w+ger|xxm[ft]acc|xxsetaccz)(v|xv|xx)"

# Multiply-adds per cycle that each format's best prompt kernel must reach.
PROMPT_TARGETS = {
    name: target
    for target, names in {
        55: "TQ1_0 TQ2_0 Q2_K Q3_K",
        32: "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ3_XXS IQ3_S IQ4_XS Q4_K Q5_K Q6_K",
        30: "Q1_0 Q2_0 PQ2_0",
        26: "IQ4_NL MXFP4 Q4_0 Q4_1 Q5_0 Q5_1 Q8_0",
        16: "NVFP4",
    }.items()
    for name in names.split()
}


def target_of(build: Path) -> core.Target:
    return core.Target(
        probe=build / "tests/loop_probe",
        qemu="qemu-ppc64le",
        qemu_cpu="power10",
        libraries=Path("/usr/powerpc64le-linux-gnu"),
        triple="powerpc64le-linux-gnu",
    )


def gemv_target(name: str) -> float:
    """The share of vec_dot's cycles that the format's best GEMV may need."""
    return 0.5 if name.startswith(("IQ1", "IQ2", "IQ3", "TQ1_0", "Q1_0", "Q2_0")) else 1


def ranked(target: core.Target, runs: list[core.Run]) -> dict[str, list[tuple[float, core.Run]]]:
    """Each format's runs with their multiply-adds per cycle, the fastest first."""
    cycles = core.model_cycles(target, "pwr10", (t for r in runs for t in (r.unpack, r.multiply)))
    by_format = defaultdict(list)
    for run in runs:
        speed = run.products / run.cost(cycles[run.unpack], cycles[run.multiply])
        by_format[run.kernel.format].append((speed, run))
    return {name: sorted(rows, key=lambda row: -row[0]) for name, rows in by_format.items()}


def report_prompts(target: core.Target, kernels: list[core.Kernel], every: bool) -> list[str]:
    """Prints the panel kernels, and returns the formats that miss their target."""
    print_heading(
        f"Modelled, n = {core.PROMPT_COLUMNS}",
        "instructions per GER",
        "vector instructions per GER",
        "multiply-adds per cycle",
        "target",
    )
    misses = []
    for name, rows in ranked(target, core.trace_kernels(target, kernels)).items():
        for speed, run in rows if every else rows[:1]:
            gers = core.count(run.multiply, GER)
            instructions = run.cost(len(run.unpack), len(run.multiply))
            vector = run.cost(core.count(run.unpack, VECTOR), core.count(run.multiply, VECTOR))
            figures = f"{instructions / gers:.2f}", f"{vector / gers:.2f}", f"{speed:.1f}"
            print_row(name, run.kernel.variant, *figures, PROMPT_TARGETS[name])
        if rows[0][0] < PROMPT_TARGETS[name]:
            misses.append(f"{name} at n = {core.PROMPT_COLUMNS}")
    return misses


def report_gemvs(
    target: core.Target, kernels: list[core.Kernel], every: bool, ggml: Path | None
) -> list[str]:
    """Prints the GEMVs, and returns the formats that miss their target against `ggml`."""
    by_format = ranked(target, core.trace_kernels(target, kernels, n=1))
    vec_dots = core.trace_vec_dots(target, ggml, by_format) if ggml else {}
    cycles = core.model_cycles(target, "pwr10", vec_dots.values())
    print_heading(
        "Modelled, n = 1, per 256 weights", "instructions", "cycles", "vec_dot", "share", "target"
    )
    misses = []
    for name, rows in by_format.items():
        theirs = 256 * cycles[vec_dots[name]] / core.GEMV_DEPTH if name in vec_dots else None
        for speed, run in rows if every else rows[:1]:
            ours = 256 / speed
            own = f"{256 * len(run.multiply) / run.products:.0f}", f"{ours:.1f}"
            beside = (f"{theirs:.0f}", f"{ours / theirs:.2f}") if theirs else ("", "")
            print_row(name, run.kernel.variant, *own, *beside, gemv_target(name))
        if theirs and 256 / rows[0][0] > theirs * gemv_target(name):
            misses.append(f"{name} at n = 1")
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the ppc64le build folder")
    parser.add_argument("--ggml", type=Path, metavar="FILE", help="a POWER10 libggml-cpu.so")
    parser.add_argument("--all", action="store_true", help="every variant, not only the best")
    parser.add_argument("--format", nargs="+", choices=PROMPT_TARGETS, metavar="NAME")
    parser.add_argument("--variant", nargs="+", default=[""], metavar="PREFIX")
    args = parser.parse_args()

    target = target_of(args.build)
    # Prefetch hints and the other layouts' panels run the same loops as the packed variants.
    kernels = [
        kernel
        for kernel in core.list_kernels(target)
        if kernel.format in (args.format or PROMPT_TARGETS)
        and kernel.variant.startswith(tuple(args.variant))
        and not any(word in kernel.variant for word in ("portable", "dcbt"))
        and (kernel.layout == "packed" or not kernel.panel_depth)
    ]
    if not kernels:
        parser.error("no kernel matches")
    misses = []
    if panels := [kernel for kernel in kernels if kernel.panel_depth]:
        misses += report_prompts(target, panels, args.all)
    if gemvs := [kernel for kernel in kernels if not kernel.panel_depth]:
        misses += report_gemvs(target, gemvs, args.all, args.ggml)
    if misses:
        print("Below target:", ", ".join(misses), file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
