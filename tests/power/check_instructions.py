#!/usr/bin/env python3
"""Checks the instructions of a ppc64le build for what running it under qemu cannot show."""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

GER = re.compile(r"(pm)?xv\w+ger")
ACCUMULATES = re.compile(r"(pm)?xv\w+ger\w*[pn][pn]$|xxmfacc")
FLUSH_SUBNORMALS = {"vaddfp", "vsubfp", "vmaddfp", "vnmsubfp"}


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: str


Code = dict[int, Instruction]  # by address
Functions = dict[tuple[str, str], Code]  # by object file and name


def disassemble(objdump: str, cpu: str, paths: list[str]) -> Functions:
    """What the CPU does not know reads as `.long`."""
    command = [objdump, "-d", "--no-show-raw-insn", "-M", cpu, *paths]
    functions: Functions = {}
    member = ""
    code: Code = {}
    for line in subprocess.check_output(command, text=True).splitlines():
        if row := re.match(r" *([0-9a-f]+):\t(\S+) *(.*)", line):
            # Since binutils 2.40 the MMA instructions print under "dense math" names.
            mnemonic = re.sub(r"^dm(?=set)", "xx", re.sub(r"^(pm)?dm(?=x)", r"\1", row[2]))
            code[int(row[1], 16)] = Instruction(mnemonic, row[3])
        elif label := re.match(r"[0-9a-f]+ <(.*)>:", line):
            code = functions.setdefault((member, label[1]), {})
        elif heading := re.match(r"(.*):\s+file format", line):
            member = heading[1]
    return functions


def successors(code: Code) -> dict[int, list[int]]:
    addresses = list(code)
    result = {}
    for address, following in zip(addresses, [*addresses[1:], -1], strict=True):
        mnemonic, operands = code[address].mnemonic, code[address].operands
        targets = [] if mnemonic in ("b", "blr", "bctr", ".long") else [following]
        branch = re.search(r"([0-9a-f]+) <", operands)
        if branch and mnemonic.startswith("b") and mnemonic != "bl":
            targets.append(int(branch[1], 16))
        result[address] = [target for target in targets if target in code]
    return result


def unprimed_reads(code: Code) -> list[int]:
    """Where some path reads an accumulator that holds nothing.

    An accumulator is undefined after xxmfacc or a call, until an instruction primes it. qemu keeps
    it in its vector registers all along, so there such code happens to work.
    """
    following = successors(code)
    faults = set()
    primed_at: dict[int, frozenset[str]] = {}
    work = [(min(code), frozenset[str]())]
    while work:
        address, primed = work.pop()
        if address in primed_at and primed_at[address] <= primed:
            continue
        primed = primed_at[address] = primed & primed_at.get(address, primed)
        mnemonic, accumulator = code[address].mnemonic, code[address].operands.split(",")[0]
        if ACCUMULATES.match(mnemonic) and accumulator not in primed:
            faults.add(address)
        if mnemonic == "xxmfacc":
            primed -= {accumulator}
        elif GER.match(mnemonic) or mnemonic in ("xxmtacc", "xxsetaccz"):
            primed |= {accumulator}
        elif mnemonic in ("bl", "bctrl"):
            primed = frozenset()
        work += [(target, primed) for target in following[address]]
    return sorted(faults)


def missing(functions: Functions, prefix: str, mnemonic: str) -> Iterator[str]:
    # The compiler turns one of two equal functions into a jump to the other.
    named = {
        name: code
        for (_, name), code in functions.items()
        if name.startswith(prefix) and code[min(code)].mnemonic != "b"
    }
    if not named:
        yield f"no function is named {prefix}*"
    for name, code in named.items():
        if not any(re.match(mnemonic, instruction.mnemonic) for instruction in code.values()):
            yield f"{name} holds no {mnemonic}"


def faults(objdump: str, paths: list[str], power10_sources: list[str]) -> Iterator[str]:
    functions = disassemble(objdump, "power10", paths)
    gemvs = ("packed1_", "packed4_", "expanded1_", "expanded4_")
    for prefix in ("full_", "half_", "lxvp_", "pingpong_", *gemvs):
        yield from missing(functions, prefix, "xvi(8ger4|16ger2)pp")
    yield from missing(functions, "lxvp_", "p?lxvp")
    yield from missing(functions, "hinted", "dcbt")

    on_power8 = disassemble(objdump, "power8", paths)
    for (member, name), code in functions.items():
        for address in unprimed_reads(code):
            yield f"{member}: {name} reads an unprimed accumulator at {address:#x}"
        for mnemonic in sorted({i.mnemonic for i in code.values()} & FLUSH_SUBNORMALS):
            yield f"{member}: {name} holds {mnemonic}, which flushes subnormals"
        if member.removesuffix(".o") in power10_sources:
            continue
        for address, instruction in on_power8[member, name].items():
            if instruction.mnemonic == ".long" and code.get(address, instruction) != instruction:
                yield f"{member}: {name} holds {code[address].mnemonic}, which POWER8 lacks"
                break


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objdump", required=True, help="GNU objdump for ppc64le")
    parser.add_argument("--power10", nargs="+", default=[], metavar="SOURCE")
    parser.add_argument("--libraries", nargs="+", required=True, metavar="ARCHIVE")
    args = parser.parse_args()
    found = list(faults(args.objdump, args.libraries, args.power10))
    print("\n".join(found) or "The instructions are as they should be.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
