"""The cross-built qtune tunes a model under qemu, and the dispatcher follows the database."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

RANDOM_MODEL = Path(__file__).parent.parent / "tools/random_model.py"
EMULATOR = os.environ["QTUNE_TEST_EMULATOR"].split("|")
BUILD = Path(os.environ["QTUNE_TEST_BUILD"])
# A linear and a grid format, at a GEMV's n and at a prompt's, reach every family.
FORMATS = {"Q2_K", "IQ2_XXS"}
BATCHES = "1,2,32"


def emulate(program, *arguments):
    settings = {name: value for name, value in os.environ.items() if not name.startswith("QTUNE_")}
    command = [*EMULATOR, BUILD / program, *map(str, arguments)]
    return subprocess.check_output(command, text=True, env=settings)


def query(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, values).fetchall()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    model, path = folder / "model.gguf", folder / "tuning.db"
    shape = ["--layers=1", "--feed-forward=256", "--heads=2", "--vocabulary=256"]
    formats = ",".join(sorted(FORMATS))
    subprocess.check_call([sys.executable, RANDOM_MODEL, model, f"--format={formats}", *shape])
    cases = ["--threads=1", "--batch", BATCHES, "--context=256"]
    emulate("qtune", "--model", model, "--db", path, *cases, "--budget=800")
    return path


@pytest.fixture(scope="module")
def variants():
    listed = json.loads(emulate("qtune", "info", "--json"))["variants"]
    names = {v["name"] for v in listed if v["features"] and FORMATS & set(v["formats"])}
    assert {name.split("/")[0] for name in names} >= {"standard", "gemv", "grid-gemv"}
    return {name for name in names if not name.startswith("precise/")}  # those race only with BLAS


def test_every_vector_variant_was_verified_and_timed(database, variants):
    assert query(database, "SELECT candidate, failure FROM time WHERE failure NOT NULL") == []
    timed = query(database, "SELECT candidate FROM time WHERE seconds > 0")
    assert {name for (name,) in timed} >= variants
    assert {name.split("/")[0] for (name,) in timed} >= {"attention-stream", "attention-tiles"}


def test_each_variant_is_dispatched_when_its_rows_win(database, variants):
    query(database, "UPDATE race SET busy = 0")
    for winner in sorted(variants):
        # Its layout must win too, also at the batch sizes where it did not race.
        edit = """UPDATE time SET spread = 0, seconds = CASE
            WHEN candidate = ? THEN 0.001 WHEN candidate LIKE '%-' || ? THEN 0.005 ELSE 0.01 END"""
        query(database, edit, winner, winner.rsplit("-", 1)[1])
        query(database, "UPDATE time SET second_seconds = seconds")
        cases = "SELECT dimensions FROM race JOIN time ON race = id WHERE candidate = ? ORDER BY 1"
        case = dict(part.split("=") for part in query(database, cases, winner)[0][0].split())
        arguments = [case[name] for name in ("format", "m", "k", "n")]
        assert emulate("tests/cross/dispatch_once", database, *arguments).split() == [winner]
