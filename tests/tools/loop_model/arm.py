#!/usr/bin/env python3
"""Prints the modelled speed of the compiled Arm kernels, beside their targets.

All figures come from llvm-mca's models of Neoverse N1, V1 and V2. None is a speed on silicon.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import core
from core import print_heading, print_row


@dataclass(frozen=True)
class Cpu:
    name: str
    sdot_peak: int  # multiply-adds per cycle; I8MM's is twice that
    sve_bytes: int  # 0 without SVE and I8MM


CPUS = {cpu.name: cpu for cpu in (Cpu("n1", 32, 0), Cpu("v1", 64, 32), Cpu("v2", 64, 16))}

SCALE_PER_16 = {"IQ1_M", "IQ2_XS", "IQ2_S", "Q2_K", "Q3_K", "Q6_K", "NVFP4"}
INT8_DEEP = {"TQ1_0", "TQ2_0", "Q2_K", "Q3_K"}
I8MM_GAIN = 1.35


def sdot_target(name: str) -> float:
    """The share of N1's peak that the format's best variant must reach."""
    if name in INT8_DEEP:
        return 0.85
    if name in SCALE_PER_16:
        return 0.55
    return 0.62 if name in ("Q4_1", "Q5_1") else 0.68


def i8mm_target(name: str) -> float:
    return 0.4 if name in SCALE_PER_16 else 0.5


def gemv_target(name: str) -> float:
    """The share of vec_dot's cycles that the format's best GEMV may need."""
    return 0.5 if name.startswith(("IQ1", "IQ2", "IQ3")) else 1


def target_of(build: Path, sve_bytes: int) -> core.Target:
    return core.Target(
        probe=build / "tests/loop_probe",
        qemu="qemu-aarch64",
        qemu_cpu=f"max,sve-default-vector-length={sve_bytes or 16}",
        libraries=Path("/usr/aarch64-linux-gnu"),
        triple="aarch64-linux-gnu",
        disassembler_flags=("--mattr=+dotprod,+i8mm,+sve,+fullfp16",),
    )


def engine(kernel: core.Kernel) -> str:
    return kernel.variant.split("/")[1]


@dataclass(frozen=True)
class Speed:
    per_cycle: float  # multiply-adds
    kernel: core.Kernel

    @property
    def name(self) -> str:
        return self.kernel.variant.removesuffix("-packed")


def speeds(target: core.Target, cpu: Cpu, runs: Sequence[core.Run]) -> dict[str, list[Speed]]:
    """Each format's kernels, the fastest first."""
    traces = (trace for run in runs for trace in (run.unpack, run.multiply))
    cycles = core.model_cycles(target, f"neoverse-{cpu.name}", traces)
    by_format = defaultdict(list)
    for run in runs:
        per_cycle = run.products / run.cost(cycles[run.unpack], cycles[run.multiply])
        by_format[run.kernel.format].append(Speed(per_cycle, run.kernel))
    return {name: sorted(rows, key=lambda s: -s.per_cycle) for name, rows in by_format.items()}


def report_sdot(cpu: Cpu, by_format: dict[str, list[Speed]], every: bool) -> list[str]:
    """Prints the kernels of a CPU without I8MM, and returns the misses."""
    print_heading(f"Modelled, {cpu.name.upper()}, n = {core.PROMPT_COLUMNS}", "of peak", "target")
    misses = []
    for name, rows in by_format.items():
        for row in rows if every else rows[:1]:
            share = row.per_cycle / cpu.sdot_peak
            print_row(name, row.name, f"{share:.1%}", f"{sdot_target(name):.0%}")
        if rows[0].per_cycle / cpu.sdot_peak < sdot_target(name):
            misses.append(f"{name} on {cpu.name.upper()}")
    return misses


def report_i8mm(cpu: Cpu, by_format: dict[str, list[Speed]], every: bool) -> list[str]:
    """Prints the kernels of a CPU with I8MM, and returns the misses."""
    title = f"Modelled, {cpu.name.upper()}, n = {core.PROMPT_COLUMNS}"
    print_heading(title, "of I8MM peak", "target", f"over the best SDOT (target {I8MM_GAIN})")
    misses = []
    for name, rows in by_format.items():
        i8mm = [row for row in rows if engine(row.kernel).endswith("i8mm")]
        sdot = max((row.per_cycle for row in rows if row not in i8mm), default=0)
        for row in rows if every else i8mm[:1]:
            share = row.per_cycle / (2 * cpu.sdot_peak)
            gain = f"{row.per_cycle / sdot:.2f}" if sdot else ""
            print_row(name, row.name, f"{share:.1%}", f"{i8mm_target(name):.0%}", gain)
        needed = max(2 * cpu.sdot_peak * i8mm_target(name), I8MM_GAIN * sdot)
        if i8mm and i8mm[0].per_cycle < needed:
            misses.append(f"{name} on {cpu.name.upper()}")
    return misses


def report_prompts(
    build: Path, cpus: list[Cpu], kernels: list[core.Kernel], every: bool
) -> list[str]:
    def trace(sve_bytes: int, *engines: str) -> list[core.Run]:
        chosen = [kernel for kernel in kernels if engine(kernel) in engines]
        return core.trace_kernels(target_of(build, sve_bytes), chosen)

    sdot = trace(0, "sdot")
    i8mm = trace(0, "i8mm") if any(cpu.sve_bytes for cpu in cpus) else []
    misses = []
    for cpu in cpus:
        runs = sdot + i8mm + trace(cpu.sve_bytes, "sve", "sve-i8mm") if cpu.sve_bytes else sdot
        report = report_i8mm if cpu.sve_bytes else report_sdot
        misses += report(cpu, speeds(target_of(build, cpu.sve_bytes), cpu, runs), every)
    return misses


def report_gemvs(
    target: core.Target, cpus: list[Cpu], kernels: list[core.Kernel], ggml: Path | None
) -> list[str]:
    """Prints each format's best GEMV, and returns those that miss their target against `ggml`."""
    runs = core.trace_kernels(target, kernels, n=1)
    names = list(dict.fromkeys(kernel.format for kernel in kernels))
    vec_dots = core.trace_vec_dots(target, ggml, names) if ggml else {}
    cells: dict[str, list[str]] = defaultdict(list)
    best = {}
    misses = []
    for cpu in cpus:
        cycles = core.model_cycles(target, f"neoverse-{cpu.name}", vec_dots.values())
        for name, rows in speeds(target, cpu, runs).items():
            best[name] = rows[0].name
            ours = 256 / rows[0].per_cycle
            theirs = 256 * cycles[vec_dots[name]] / core.GEMV_DEPTH if name in vec_dots else None
            cells[name] += f"{ours:.1f}", f"{ours / theirs:.2f}" if theirs else ""
            if theirs and ours > theirs * gemv_target(name):
                misses.append(f"{name} at n = 1 on {cpu.name.upper()}")
    figures = (figure for cpu in cpus for figure in (cpu.name.upper(), "of vec_dot"))
    print_heading("Modelled, n = 1, cycles per 256 weights", *figures, "target")
    for name in names:
        print_row(name, best[name], *cells[name], gemv_target(name))
    return misses


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the aarch64 build folder")
    parser.add_argument("--ggml", type=Path, metavar="FILE", help="a libggml-cpu.so with SDOT")
    parser.add_argument("--all", action="store_true", help="every variant, not only the best")
    parser.add_argument("--cpu", nargs="+", choices=CPUS, default=list(CPUS))
    parser.add_argument("--format", nargs="+", type=str.upper, metavar="NAME")
    parser.add_argument("--variant", nargs="+", default=[""], metavar="PREFIX")
    args = parser.parse_args()

    target = target_of(args.build, 0)
    cpus = [CPUS[name] for name in args.cpu]
    # The native variants run the same loops as the packed ones.
    kernels = [
        kernel
        for kernel in core.list_kernels(target)
        if (not args.format or kernel.format in args.format)
        and kernel.variant.startswith(tuple(args.variant))
        and engine(kernel) not in ("portable", "neon")
        and kernel.layout == "packed"
    ]
    if not kernels:
        parser.error("no kernel matches")
    misses = []
    if panels := [kernel for kernel in kernels if kernel.panel_depth]:
        misses += report_prompts(args.build, cpus, panels, args.all)
    if gemvs := [kernel for kernel in kernels if not kernel.panel_depth and kernel.columns == 1]:
        misses += report_gemvs(target, cpus, gemvs, args.ggml)
    if misses:
        print("Below target:", ", ".join(misses), file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
