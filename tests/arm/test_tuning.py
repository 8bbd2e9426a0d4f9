"""The cross-built qtune tunes a model under qemu, and its plans follow the database."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

RANDOM_MODEL = Path(__file__).parent.parent / "tools/random_model.py"
N = 16


def qtune(*arguments):
    command = [*os.environ["QTUNE_COMMAND"].split("|"), *arguments]
    return subprocess.check_output(command, text=True)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    model, database = folder / "model.gguf", folder / "tuning.db"
    shape = ["--layers=1", "--width=256", "--feed-forward=256", "--heads=2", "--kv-heads=2"]
    subprocess.check_call([sys.executable, RANDOM_MODEL, model, "--format=Q4_K", *shape])
    qtune("--model", model, "--db", database, "--threads=1", f"--batch={N}")
    return model, database


def test_every_engine_was_verified_and_timed(tuned):
    with closing(sqlite3.connect(tuned[1])) as database:
        rows = database.execute("SELECT variant, failure FROM measurement").fetchall()
    assert [row for row in rows if row[1]] == []
    assert {name.split("/")[1] for name, _ in rows} >= {"neon", "sdot", "i8mm", "sve", "sve-i8mm"}


@pytest.mark.parametrize(
    "winner",
    [
        "gemv/neon/16x4-packed",
        "standard/sdot/4x16-packed",
        "standard/i8mm/8x4-packed",
        "deep/sve/4x12-packed",
        "deep/sve-i8mm/4x12-packed",
    ],
)
def test_the_fastest_row_is_planned(tuned, winner):
    model, path = tuned
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "UPDATE measurement SET spread = 0, seconds = IIF(variant = ?, 0.001, 0.01)", [winner]
        )
    plans = json.loads(qtune("show", "--json", "--model", model, "--db", path))["plans"]
    chosen = {
        span["variant"]
        for plan in plans
        for span in plan["ranges"]
        if span["first_n"] <= N <= (span["last_n"] or N)
    }
    assert chosen == {winner}
