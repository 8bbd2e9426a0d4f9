"""Schedules a trace of x86 instructions on a model of Sapphire Rapids' core.

llvm-mca cannot: it has no figures for the tile instructions, and gives that core one 512-bit
multiplier where it has two. This model renames in order and executes out of order, within the
core's buffers. Every load hits the first-level cache, and every branch is predicted.

The tile figures are those of Intel's optimization manual, for whole tiles, and are charged for
smaller ones too. Where it has none, these are assumed: a tile store takes as long as a load; tile
loads and stores occupy the vector unit's load and store ports; tiles are not renamed.
"""

import heapq
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

RENAME_WIDTH = 6
REORDER_BUFFER = 512
SCHEDULER = 97  # arithmetic that waits for its operands
LOAD_LATENCY = 8
LINE = 64

PRODUCT_CYCLES, PRODUCT_LATENCY = 16, 52
TILE_LOAD_CYCLES, TILE_LOAD_LATENCY = 8, 45
TILE_STORE_CYCLES = 16
TILE_ZERO_LATENCY = 16
TILE_ROWS = 16

# Patterns of mnemonics, with their ports and latency. The first that matches counts.
ARITHMETIC = [
    (r"vcvtph2ps", ("p0", "p5"), 8),
    (r"vp(dp|madd|mull)", ("p0", "p5"), 5),
    (r"v(fn?m|mul|cvt|add|sub)", ("p0", "p5"), 4),
    (r"vp(s[lr][la]|abs|max|min)", ("p0",), 1),
    (r"v(p?broadcast|perm|pmov|insert|extract|mov[dq]$)", ("p5",), 3),
    (r"v(p?shuf|p?unpck|pack)", ("p5",), 1),
    (r"v", ("p0", "p5"), 1),
    (r"imul", ("p1",), 3),
    (r"", ("p1", "p6", "p10"), 1),
]
MOVES = r"v?mov(aps|ups|dq[au]\d*|[lq]|z[bw]l|slq|ss|d)$|v(pbroadcast[dq]|broadcast)"
READS_DESTINATION = r"vfn?m|vpdp|vpternlog|tdp|(?!v|mov|lea|set|tile)"
SETS_FLAGS = r"add|sub|cmp|test|and|or|xor|inc|dec|neg|sh[lr]|sar"


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    sources: tuple[str, ...]
    results: tuple[str, ...]
    address: tuple[int, str, str, int] | None  # displacement, base, index, scale
    stores: bool
    ports: tuple[str, ...]  # of its arithmetic; none for a plain load, store or move
    latency: int


def whole_register(name: str) -> str:
    name = re.sub(r"^[xy]mm", "zmm", name)
    name = re.sub(r"^(r\d+)[dwb]$", r"\1", name)
    name = re.sub(r"^e?([abcd])[xl]$", r"r\1x", name)
    return re.sub(r"^e?(si|di|bp|sp)l?$", r"r\1", name)


@cache
def decode(text: str) -> Instruction:
    """From llvm-objdump's AT&T syntax, in which the destination comes last."""
    mnemonic, _, rest = text.split(" #")[0].partition(" ")
    memory = re.search(r"(-?0x\w+)?\((?:%(\w+))?(?:,%(\w+)(?:,(\d))?)?\)", rest)
    if mnemonic.startswith(("lea", "nop")):
        memory = None
    names = [whole_register(name) for name in re.findall(r"%(\w+)", rest)]
    compares = re.match(r"cmp|test|j|push|call|prefetch", mnemonic)
    stores = bool(memory and rest.endswith(")") and not compares)
    results = [] if stores or compares else names[-1:]
    sources = names if not results or re.match(READS_DESTINATION, mnemonic) else names[:-1]
    if re.match(r"v?p?xor", mnemonic) and not memory and len(set(names)) == 1:
        return Instruction(mnemonic, (), tuple(results), None, False, (), 0)
    results += ["flags"] * bool(re.match(SETS_FLAGS, mnemonic))
    sources += ["flags"] * bool(re.match(r"j(?!mp)|cmov|set", mnemonic))
    ports, latency = next((p, n) for pattern, p, n in ARITHMETIC if re.match(pattern, mnemonic))
    copies = re.match(MOVES, mnemonic) and (memory or not re.search(r"cast|^vmov[dq]$", mnemonic))
    if copies or mnemonic.startswith(("prefetch", "nop", "tile", "tdp")):
        ports, latency = (), 0
    address = memory and (int(memory[1] or "0", 16), memory[2], memory[3], int(memory[4] or 1))
    return Instruction(mnemonic, tuple(sources), tuple(results), address, stores, ports, latency)


class Core:
    def __init__(self, tile_load_cycles: int) -> None:
        self.tile_load_cycles = tile_load_cycles
        self.renamed = 0.0  # the cycle in which the last instruction was
        self.retirements = deque([0] * REORDER_BUFFER, maxlen=REORDER_BUFFER)
        self.waiting: list[int] = []
        self.used: Counter[tuple[str, int]] = Counter()
        self.ready: defaultdict[str | int, int] = defaultdict(int)  # registers, and cache lines
        self.last_read: defaultdict[str, int] = defaultdict(int)  # of each tile
        self.unit_free: defaultdict[str, int] = defaultdict(int)

    def take_port(self, ports: tuple[str, ...], earliest: int) -> int:
        for cycle in range(earliest, 1 << 62):
            for port in ports:
                if not self.used[port, cycle]:
                    self.used[port, cycle] = 1
                    return cycle
        raise AssertionError

    def take_unit(self, unit: str, earliest: int, cycles: int) -> int:
        """The tile instructions of one kind start in order."""
        start = max(earliest, self.unit_free[unit])
        self.unit_free[unit] = start + cycles
        return start

    def rename(self, entries: int, waits: bool) -> int:
        self.renamed = max(self.renamed + entries / RENAME_WIDTH, self.retirements[entries - 1])
        while waits and len(self.waiting) >= SCHEDULER:
            self.renamed = max(self.renamed, heapq.heappop(self.waiting))
        return int(self.renamed) + 1

    def run_tile_instruction(self, i: Instruction, start: int, lines: list[int]) -> int:
        tile = (i.results or i.sources)[0]
        if i.mnemonic.startswith("tdp"):
            start = self.take_unit("product", start, PRODUCT_CYCLES)
            self.last_read.update(dict.fromkeys(i.sources, start))
            return start + PRODUCT_LATENCY
        if i.stores:
            start = self.take_unit("tile store", start, TILE_STORE_CYCLES)
            end = max(self.take_port(("store",), start) for _ in lines) + 1
            self.last_read[tile] = end
            self.ready.update(dict.fromkeys(lines, end - TILE_STORE_CYCLES + TILE_LOAD_LATENCY))
            return end
        start = max(start, self.last_read[tile])
        if i.mnemonic == "tilezero":
            return start + TILE_ZERO_LATENCY
        start = self.take_unit("tile load", start, self.tile_load_cycles)
        end = max(self.take_port(("load0", "load1"), start) for _ in lines) + 1
        return end - TILE_LOAD_CYCLES + TILE_LOAD_LATENCY

    def run(self, i: Instruction, registers: Mapping[str, int]) -> None:
        on_tiles = i.mnemonic.startswith(("tile", "tdp"))
        entries = TILE_ROWS if on_tiles and i.address else 1
        renamed = self.rename(entries, bool(i.ports))
        start = max([renamed, *(self.ready[name] for name in i.sources)])
        lines = []
        if i.address:
            displacement, base, index, scale = i.address
            first, step = displacement + registers.get(base, 0), registers.get(index, 0) * scale
            rows = range(TILE_ROWS) if on_tiles else [1]
            lines = [(first + row * step) // LINE for row in rows]
            if not on_tiles and not i.stores:
                addressed = max(renamed, self.ready[base], self.ready[index], self.ready[lines[0]])
                start = max(start, self.take_port(("load0", "load1"), addressed) + LOAD_LATENCY)
        if on_tiles:
            end = self.run_tile_instruction(i, start, lines)
        elif i.stores:
            end = self.ready[lines[0]] = self.take_port(("store",), start) + 1
        elif i.ports:
            start = self.take_port(i.ports, start)
            heapq.heappush(self.waiting, start)
            end = start + i.latency
        else:
            end = start
        self.ready.update(dict.fromkeys(i.results, end))
        self.retirements.extend([max(end, self.retirements[-1])] * entries)


def model_cycles(
    trace: Iterable[tuple[str, Mapping[str, int]]], tile_load_cycles: int = TILE_LOAD_CYCLES
) -> int:
    """Cycles from an empty pipeline to an empty one, for instructions with their registers."""
    core = Core(tile_load_cycles)
    for text, registers in trace:
        core.run(decode(text), registers)
    return core.retirements[-1]
