"""Turns `qtune bench --json` into a table, and into the chart of docs/performance.md.

bench_report.py docs/performance.svg run1.json run2.json run3.json

Each figure is the median over the runs.
"""

import argparse
import json
import math
import statistics
from html import escape
from pathlib import Path
from typing import Any

Case = dict[str, Any]

COLOURS = ["#0b62a4", "#d9822b", "#7a7a7a"]  # qtune, then the peers
LABELS, PANEL, GAP, TOP, ROW = 76, 250, 24, 62, 17  # pixels


def median_of(runs: list[Any]) -> Any:
    """Merges JSON values of one structure, number by number."""
    first = runs[0]
    if isinstance(first, dict):
        return {key: median_of([run[key] for run in runs]) for key in first}
    if isinstance(first, list):
        return [median_of(list(items)) for items in zip(*runs, strict=True)]
    return statistics.median(runs) if isinstance(first, float) else first


def by_format(cases: list[Case], n: int) -> dict[str, Case]:
    return {case["format"]: case for case in cases if case["n"] == n}


def speeds(case: Case) -> list[float]:
    """GOP/s of qtune and of each peer; 0 where a peer lacks the format."""
    return [case["gops"]] + [(peer or {}).get("gops") or 0 for peer in case["peers"]]


def table(cases: list[Case]) -> str:
    batches = sorted({case["n"] for case in cases})
    shares = [f"n = {batches[0]}, of read", f"n = {batches[-1]}, of peak"]
    lines = [
        "| " + " | ".join(["format", *(f"n = {n}" for n in batches), *shares]) + " |",
        "|---" + "|--:" * (len(batches) + 2) + "|",
    ]
    for name in by_format(cases, batches[0]):
        row = [by_format(cases, n)[name] for n in batches]
        cells = [
            f"{case['gops']:.0f}"
            + (f" ({case['over_best_peer']:.1f}×)" if case.get("over_best_peer") else "")
            for case in row
        ]
        cells += [f"{row[0]['read_share']:.0%}", f"{row[-1]['peak_share']:.0%}"]
        lines.append(f"| {name} | " + " | ".join(cells) + " |")
    return "\n".join(lines)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" fill="{colour}"/>'


def panel(cases: list[Case], left: int) -> list[str]:
    fastest = max(max(speeds(case)) for case in cases)
    step = 100 * math.ceil(fastest / 400)
    scale = PANEL / (step * math.ceil(fastest / step))
    bottom = TOP + ROW * len(cases)
    parts = [text(left, TOP - 12, f"n = {cases[0]['n']}, GOP/s")]
    for tick in range(0, math.ceil(fastest) + step, step):
        x = left + tick * scale
        parts.append(f'<path d="M{x:.0f} {TOP}V{bottom}" stroke="#ddd"/>')
        parts.append(text(x, bottom + 14, str(tick), "middle"))
    for row, case in enumerate(cases):
        y = TOP + ROW * row + ROW // 2
        parts.append(f'<path d="M{left} {y}h{case["gops"] * scale:.0f}" stroke="#bbb"/>')
        for speed, colour in zip(speeds(case), COLOURS, strict=False):
            if speed:
                parts.append(dot(left + speed * scale, y, colour))
    return parts


def chart(bench: dict[str, Any], batches: list[int]) -> str:
    formats = list(by_format(bench["cases"], batches[0]))
    width, height = LABELS + len(batches) * (PANEL + GAP), TOP + ROW * len(formats) + 26
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
    ]
    names = ["qtune"] + [peer["name"].split(" (")[0] for peer in bench["peers"]]
    for index, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        parts += [dot(LABELS + 130 * index, 18, colour), text(LABELS + 130 * index + 10, 22, name)]
    for row, name in enumerate(formats):
        parts.append(text(LABELS - 8, TOP + ROW * row + 12, name, "end"))
    for index, n in enumerate(batches):
        parts += panel(list(by_format(bench["cases"], n).values()), LABELS + index * (PANEL + GAP))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("svg", type=Path)
    parser.add_argument("runs", type=Path, nargs="+", help="of one shape, with two peers")
    arguments = parser.parse_args()
    bench = median_of([json.loads(run.read_text()) for run in arguments.runs])
    arguments.svg.write_text(chart(bench, [1, 8, 512]))
    print(table(bench["cases"]))


if __name__ == "__main__":
    main()
