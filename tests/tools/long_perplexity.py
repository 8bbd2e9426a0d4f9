"""Tunes GPT-2, and holds its perplexity under qtune to within 0.5% of stock llama.cpp's.

    long_perplexity.py build/qtune Q4_K_M IQ3_M Q8_0

Rounding moves each token's log-probability by about 0.2 at random, so the text is long enough for
0.5% to be over two standard errors. It is the start of the language reference in Python itself.
llama-perplexity comes from PATH, and should be one that is built for this CPU.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import gpt2_model

TOLERANCE = 0.005
CONTEXT, CHUNKS = 512, 64  # the second half of each chunk is scored
WITHOUT_BLAS = 16  # tokens per micro-batch: BLAS takes 32 and more, and does not round activations


def text() -> str:
    """The topics' paragraphs, each once and on one line."""
    paragraphs = (part for name in sorted(topics) for part in topics[name].split("\n\n"))
    return "\n".join(dict.fromkeys(" ".join(paragraph.split()) for paragraph in paragraphs))


def run(command: list[object], **variables: str) -> str:
    words, environment = list(map(str, command)), os.environ | variables
    done = subprocess.run(words, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"{words[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return done.stdout


def chunk_losses(output: str) -> list[float]:
    """Each chunk's mean negative log-likelihood, from the running perplexities."""
    running = re.findall(r"\[(\d+)\]([\d.]+),", output)
    if len(running) != CHUNKS:
        sys.exit(f"llama-perplexity scored {len(running)} chunks, not {CHUNKS}")
    sums = [int(count) * math.log(float(value)) for count, value in running]
    return [after - before for before, after in zip([0.0, *sums], sums, strict=False)]


def compare(qtune: Path, kind: str, threads: int, folder: Path) -> bool:
    """Prints two rows of the table, and returns whether both are within the tolerance."""
    model = gpt2_model.quantized(kind)
    database, stats, corpus = (folder / name for name in ("tuning.db", "stats.json", "text.txt"))
    corpus.write_text(text(), encoding="utf-8")
    start = time.monotonic()
    run([qtune, "--model", model, "--db", database, "--threads", threads])
    print(f"{kind} was tuned in {time.monotonic() - start:.0f} s", file=sys.stderr)

    command = ["llama-perplexity", "-m", model, "-f", corpus, "-t", threads,
               "-c", CONTEXT, "-b", CONTEXT, "--chunks", CHUNKS]  # fmt: skip
    stock = chunk_losses(run([*command, "-ub", WITHOUT_BLAS]))
    passed = True
    for variant in ("", "standard"):
        stats.unlink(missing_ok=True)
        hooked_command = [qtune, "run", "--db", database, "--", *command]
        hooked = chunk_losses(run(hooked_command, QTUNE_VARIANT=variant, QTUNE_STATS=str(stats)))
        counts = json.loads(stats.read_text(encoding="utf-8"))
        changes = [ours - theirs for ours, theirs in zip(hooked, stock, strict=True)]
        change = math.expm1(statistics.fmean(changes))
        error = statistics.stdev(changes) / math.sqrt(CHUNKS)
        print(f"| {kind} | {variant or 'as tuned'} | {math.exp(statistics.fmean(stock)):.3f} "
              f"| {math.exp(statistics.fmean(hooked)):.3f} | {change:+.2%} | {error:.2%} "
              f"| {counts['taken']} | {counts['handed_off']} |", flush=True)  # fmt: skip
        passed &= abs(change) <= TOLERANCE and counts["taken"] > 0
        passed &= not (variant and counts["handed_off"])
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("qtune", type=Path, help="the qtune command")
    parser.add_argument("types", nargs="+", type=str.upper, metavar="TYPE")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    print("| type | variants | stock | qtune | change | standard error | taken | handed off |")
    print("|---|---|---:|---:|---:|---:|---:|---:|", flush=True)
    passed = True
    for kind in options.types:
        with tempfile.TemporaryDirectory() as folder:
            passed &= compare(options.qtune, kind, options.threads, Path(folder))
    sys.exit(0 if passed else f"not every run took its products and stayed within {TOLERANCE:.1%}")


if __name__ == "__main__":
    main()
