"""Modelled cycles of compiled kernels, for any architecture that qemu and llvm-mca know.

The probe calls a kernel once under qemu, which logs each instruction that it executes. llvm-mca
then schedules that very sequence, so prologues, drains and corrections all count. The model has
no caches, no mispredicted branches, and no dependence of a load on an earlier store.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PROMPT_COLUMNS = 512  # unpacking a panel is spread over this many columns
GEMV_DEPTH = 2048

Trace = tuple[str, ...]


@dataclass(frozen=True)
class Target:
    """How to run and read the probe of one cross build."""

    probe: Path
    qemu: str  # the program
    qemu_cpu: str
    libraries: Path  # for qemu's -L
    triple: str
    disassembler_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Kernel:
    variant: str
    format: str
    layout: str
    rows: int
    columns: int
    panel_depth: int  # 0 without a panel


@dataclass(frozen=True)
class Run:
    """One job of a kernel, as the instructions that it executed."""

    kernel: Kernel
    depth: int
    columns: int
    unpack: Trace
    multiply: Trace

    @property
    def products(self) -> int:
        return self.kernel.rows * self.columns * self.depth

    def cost(self, unpack: float, multiply: float) -> float:
        """Cycles or instructions of the job, with its share of the unpacking."""
        return multiply + unpack * self.columns / PROMPT_COLUMNS


def output_of(command: Sequence[str | Path], stdin: str | None = None) -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"{command[0]} failed: {result.stderr.strip()[:2000]}")
    return result.stdout


@cache
def disassemble(path: Path, flags: tuple[str, ...] = ()) -> dict[str, dict[int, str]]:
    """Each function's instructions by address, in a form that llvm-mca reads back."""
    functions: dict[str, dict[int, str]] = {}
    current: dict[int, str] = {}
    listing = output_of(["llvm-objdump-19", "-d", "--no-show-raw-insn", *flags, path])
    for line in listing.splitlines():
        if label := re.match(r"[0-9a-f]+ <(.*)>:", line):
            current = functions.setdefault(label[1], {})
        elif row := re.match(r" *([0-9a-f]+):\s+(.*)", line):
            text = re.sub(r"0x[0-9a-f]+ <.*>", ".", row[2])
            current[int(row[1], 16)] = " ".join(text.split("//")[0].split())
    return functions


def _qemu(target: Target) -> list[str | Path]:
    return [target.qemu, "-cpu", target.qemu_cpu, "-L", target.libraries]


def _executed(target: Target, arguments: Sequence[str]) -> tuple[list[list[int]], list[str]]:
    """The addresses executed in each piece, and the probe's output lines."""
    # The same option, before and since qemu 8.1.
    environment = os.environ | {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
    command = [*_qemu(target), "-d", "exec,nochain", target.probe, *arguments]
    pieces: list[list[int]] = []
    messages = []
    inside = False
    marker = None
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen(
            command, stdout=output, stderr=subprocess.PIPE, env=environment
        ) as process:
            for line in process.stderr or ():
                if not line.startswith(b"Trace"):
                    messages.append(line.decode(errors="replace"))
                elif line.endswith(b" loop_probe_mark\n"):
                    address = line.split(b"/", 2)[1]
                    marker = marker or address
                    if address == marker:
                        inside = not inside
                        if inside:
                            pieces.append([])
                elif inside:
                    pieces[-1].append(int(line.split(b"/", 2)[1], 16))
        if process.returncode:
            raise SystemExit(f"the probe failed: {''.join(messages).strip()}")
        output.seek(0)
        return pieces, output.read().splitlines()


def trace_pieces(target: Target, arguments: Sequence[str]) -> tuple[list[Trace], list[str]]:
    pieces, lines = _executed(target, arguments)
    modules = {}
    for line in lines:
        if module := re.fullmatch(r"module (\d+) (.*)", line):
            inside_sysroot = target.libraries / module[2].lstrip("/")
            path = inside_sysroot if inside_sysroot.is_file() else Path(module[2])
            modules[int(module[1])] = path if module[2] else target.probe

    code: dict[int, str] = {}
    for address in {address for piece in pieces for address in piece}:
        if address not in code:
            base = max(base for base in modules if base <= address)
            for function in disassemble(modules[base], target.disassembler_flags).values():
                code.update({base + offset: text for offset, text in function.items()})
    return [tuple(code[address] for address in piece) for piece in pieces], lines


def list_kernels(target: Target) -> list[Kernel]:
    """Every kernel of the registry that runs on the target's CPU."""
    return parse_kernels(output_of([*_qemu(target), target.probe, "list"]))


def parse_kernels(listing: str) -> list[Kernel]:
    rows = [line.split() for line in listing.splitlines()]
    return [Kernel(r[0], r[1], r[2], int(r[3]), int(r[4]), int(r[5])) for r in rows]


def trace_kernels(target: Target, kernels: Sequence[Kernel], n: int = PROMPT_COLUMNS) -> list[Run]:
    """One job of each kernel for n columns: a whole panel, or GEMV_DEPTH weights without one."""
    jobs = [(k, k.panel_depth or GEMV_DEPTH, min(n, k.columns)) for k in kernels]
    words = [str(w) for k, depth, columns in jobs for w in (k.variant, k.format, depth, columns)]
    traces, _ = trace_pieces(target, ["kernels", *words])
    return [
        Run(kernel, depth, columns, traces[2 * i] if kernel.panel_depth else (), traces[2 * i + 1])
        for i, (kernel, depth, columns) in enumerate(jobs)
    ]


def trace_vec_dots(target: Target, library: Path, formats: Iterable[str]) -> dict[str, Trace]:
    """ggml's vec_dot on a row of GEMV_DEPTH weights, for each format that libggml-cpu has."""
    traces, lines = trace_pieces(
        target, ["ggml", str(library.resolve()), str(GEMV_DEPTH), *formats]
    )
    names = [line.split()[1] for line in lines if line.startswith("has ")]
    return dict(zip(names, traces, strict=True))


def model_cycles(
    target: Target, cpu: str, traces: Iterable[Trace], flags: Sequence[str] = ()
) -> dict[Trace, int]:
    """llvm-mca's cycles for each trace, run once from an empty pipeline."""
    distinct = [trace for trace in dict.fromkeys(traces) if trace]
    if not distinct:
        return {(): 0}
    source = "".join(
        "\n".join(("# LLVM-MCA-BEGIN", *trace, "# LLVM-MCA-END\n")) for trace in distinct
    )
    # llvm-mca charges a call 100 cycles for the callee, but here the callee is in the trace.
    source = re.sub(r"^(bl .*|bctrl|blr x\d+)$", "b .", source, flags=re.MULTILINE)
    command = ["llvm-mca-19", f"-mtriple={target.triple}", f"-mcpu={cpu}", *flags]
    command += ["-iterations=1", "-instruction-info=0", "-resource-pressure=0"]
    totals = re.findall(r"^Total Cycles: +(\d+)", output_of(command, source), re.MULTILINE)
    return {(): 0} | dict(zip(distinct, map(int, totals), strict=True))


def count(trace: Trace, pattern: str) -> int:
    """Instructions of the trace that start with the regular expression."""
    matches = re.compile(pattern).match
    return sum(1 for instruction in trace if matches(instruction))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def print_heading(title: str, *figures: str) -> None:
    print(f"\n{title}\n")
    print_row("format", "variant", *figures)
    print("|---|---|" + "--:|" * len(figures))
