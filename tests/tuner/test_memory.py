"""Tuning a model of any size takes less than a gigabyte, beside what outgrows a large cache."""

import re
import time
from contextlib import suppress
from pathlib import Path

from random_model import Shape


def peak_bytes(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def test_all_processes_together_stay_under_a_gigabyte(qtune, hollow_model, ggml):
    model = hollow_model(Shape(126, 16384, 53248, 128, 8, 128256), "Q4_0")
    assert model.stat().st_size > 200e9
    process = qtune.start("--model", model, ggml, "--threads=1", "--batch=1", "--budget=800")
    peak = 0
    while process.poll() is None:
        with suppress(OSError, TypeError):  # a process has just ended
            workers = qtune.workers_of(process)
            peak = max(peak, sum(peak_bytes(pid) for pid in [process.pid, *workers]))
        time.sleep(0.1)
    assert process.returncode == 0, process.stderr.read()
    assert len(qtune.distinct("m || 'x' || k")) == 5
    # Five sets of copies each fill twice the cache.
    cache = qtune.json("info")["machine"]["cache_bytes"]
    assert 100e6 < peak < 1e9 + 10 * max(cache - 56 * 2**20, 0)
