"""Runs qtune, and makes databases with plain SQL. Tests run in an empty folder."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

QTUNE = os.environ["TEST_QTUNE"]
VERSION_1 = Path(__file__).parent / "version1.db"
DB = "tuning.db"

ROWDOT, STANDARD = "rowdot/portable/1x4-native", "standard/portable/16x4-native"
GEMV, PACKED = "gemv/portable/16x4-packed", "standard/portable/16x4-packed"
HOST, VECDOT = "handoff/host", "handoff/vecdot"
DAY = 86400 * 10**6
NOW = time.time_ns() // 1000

QUICK_TUNING = ["--all", "--format=Q8_0", "--shape=64x256", "--threads=1"]

# The ways into the dispatcher. The hook's program computes one product and checks nothing.
DISPATCHERS = {"library": [os.environ["TEST_NOTICE"]]}
if "TEST_GGML_PROGRAM" in os.environ:
    DISPATCHERS["hook"] = [QTUNE, "run", "--", os.environ["TEST_GGML_PROGRAM"]]


def start(
    command: Sequence[str | Path], settings: dict[str, str] | None = None, **options: Any
) -> subprocess.Popen[str]:
    """With no llama.cpp on PATH, and the variants that every CPU has."""
    env = {"PATH": "/nowhere", "QTUNE_DB": DB, "QTUNE_ISA": "portable", "QTUNE_PACK_MB": "1000"}
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=env | (settings or {}), text=True, **pipes | options)


def finish(process: subprocess.Popen[str], status: int = 0) -> tuple[str, str]:
    out, errors = process.communicate()
    assert process.returncode == status, errors
    return out, errors


def qtune(*arguments: str | Path, **settings: str) -> str:
    return finish(start([QTUNE, *arguments], settings))[0]


def qtune_json(*arguments: str | Path, **settings: str) -> Any:
    return json.loads(qtune(*arguments, "--json", **settings))


def complaint(process: subprocess.Popen[str], status: int = 1) -> str:
    """The one line of a command that fails."""
    return only_line(*finish(process, status))


def only_line(out: str, errors: str) -> str:
    assert out == "" and errors.startswith("qtune: ") and errors.count("\n") == 1
    return errors


def notice(process: subprocess.Popen[str]) -> str:
    """The one line of a dispatcher. The hook has another when a plan hands its only product off."""
    out, errors = finish(process)
    return only_line(out, errors.partition("qtune: nothing got faster: every node was left")[0])


@cache
def this_build() -> tuple[str, str]:
    info = qtune_json("info", QTUNE_DB="")
    return info["machine"]["key"], info["revision"]


def row(
    variant: str = ROWDOT, n: int = 1, microseconds: float = 100, **changes: object
) -> dict[str, object]:
    machine, revision = this_build()
    return {
        "machine": machine,
        "format": "Q4_K",
        "m": 1024,
        "k": 2048,
        "experts": False,
        "threads": 1,
        "n": n,
        "variant": variant,
        "revision": revision,
        "seconds": microseconds / 1e6,
        "spread": 0.001,
        "samples": 9,
        "failure": None,
        "measured_at": NOW,
    } | changes


def sql(statement: str) -> list[Any]:
    with closing(sqlite3.connect(DB, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def migrate() -> None:
    qtune("db", "merge", DB, DB)
    assert sql("PRAGMA user_version") == [(2,)]


def write(
    rows: Sequence[dict[str, object]],
    path: str = DB,
    limits: Sequence[tuple[str, str, int, float]] = (),
) -> None:
    """Writes a file of version 1, in which the rows of one case and date are a race."""
    shutil.copyfile(VERSION_1, path)
    with closing(sqlite3.connect(path)) as database, database:
        for table in "machine", "host", "measurement", "machine_limit":
            database.execute(f"DELETE FROM {table}")
        for values in rows:
            database.execute(f"INSERT INTO measurement VALUES (:{', :'.join(values)})", values)
        database.executemany("INSERT INTO machine_limit VALUES (?, ?, ?, ?, 1)", limits)
        database.execute(
            "INSERT INTO machine SELECT DISTINCT machine, 'CPU ' || machine, 'kind ' || machine "
            "FROM measurement"
        )


def folder_contents() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}
