"""A command names the fault and changes nothing; the dispatcher says one line and goes on."""

import gzip
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from databases import (
    DB,
    DISPATCHERS,
    QTUNE,
    QUICK_TUNING,
    VERSION_1,
    complaint,
    folder_contents,
    migrate,
    notice,
    qtune,
    row,
    sql,
    start,
    write,
)

PLANNING = [["show"], [*QUICK_TUNING, "--batch=1"]]
COPYING = [
    ["db", "export"],
    ["db", "merge", "out.db", DB],
    ["db", "merge", DB, VERSION_1],
    ["db", "machines"],
]
PRUNING = [["db", "prune"]]


def assert_refused(commands, cause):
    processes = [start([QTUNE, *command]) for command in commands]
    for line in [notice(start(program)) for program in DISPATCHERS.values()]:
        assert DB in line and cause in line and line.endswith("; using built-in defaults\n")
    for line in map(complaint, processes):
        assert DB in line and cause in line and "defaults" not in line


def assert_refused_and_untouched(commands, cause):
    before = folder_contents()
    assert_refused(commands, cause)
    assert folder_contents() == before


def rewritten(change):
    return lambda: Path(DB).write_bytes(change(Path(DB).read_bytes()))


def another_programs(*statements):
    """As that program leaves it when it is killed."""

    def make():
        with closing(sqlite3.connect("live", isolation_level=None)) as database:
            for statement in statements:
                database.execute(statement)
            for path in list(Path().glob("live*")):
                shutil.copyfile(path, path.name.replace("live", DB))

    return make


FOREIGN, CORRUPT = "not a qtune database", "corrupt database"
NOTES = "CREATE TABLE notes AS SELECT zeroblob(200000)"
BAD_FILES = {
    "text": (rewritten(lambda _: b"version 1\noid sha256:00\nsize 20480\n"), FOREIGN),
    "one byte": (rewritten(lambda _: b"\n"), FOREIGN),
    "gzip": (rewritten(gzip.compress), FOREIGN),
    "other SQLite": (another_programs(NOTES), FOREIGN),
    "other id": (lambda: sql("PRAGMA application_id = 7"), FOREIGN),
    "other with a WAL": (another_programs("PRAGMA journal_mode = WAL", NOTES), FOREIGN),
    "other with a journal": (
        another_programs("CREATE TABLE a (b)", "PRAGMA cache_size = 1", "BEGIN", NOTES),
        FOREIGN,
    ),
    "newer": (lambda: sql("PRAGMA user_version = 99"), "version 99 is newer"),
    "cut in half": (rewritten(lambda data: data[: len(data) // 2]), CORRUPT),
    "cut in its last page": (rewritten(lambda data: data[:-300]), CORRUPT),
    "cut in its header": (rewritten(lambda data: data[:80]), CORRUPT),
    "copied as text": (rewritten(lambda data: data.replace(b"\n", b"\r\n")), CORRUPT),
    "zeroed pages": (rewritten(lambda data: data[:4096].ljust(len(data), b"\0")), CORRUPT),
    "no table": (lambda: sql("DROP TABLE measurement"), CORRUPT),
    "no column": (lambda: sql("ALTER TABLE measurement RENAME spread TO s"), CORRUPT),
    "no table of version 2": (lambda: (migrate(), sql("DROP TABLE time")), CORRUPT),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file(name):
    spoil, cause = BAD_FILES[name]
    write([row(n=n) for n in range(1, 100)])
    spoil()
    assert_refused_and_untouched(PLANNING + COPYING + PRUNING, cause)


@pytest.mark.parametrize(
    ("make", "cause"), [(os.mkdir, "Is a directory"), (os.mkfifo, "not a regular file")]
)
def test_what_is_no_file(make, cause):
    make(DB)
    assert_refused_and_untouched(PLANNING + COPYING + PRUNING, cause)


def test_a_named_file_that_is_missing():
    assert_refused_and_untouched([["show"], *COPYING[:2], *PRUNING], "")


def test_a_lock_that_is_never_released():
    write([row()])
    before = folder_contents()
    with closing(sqlite3.connect(DB)) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        assert_refused(PLANNING + COPYING + PRUNING, "locked by another process")
    assert folder_contents() == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("seconds = -1", "time"),
        ("seconds = 0", "time"),
        ("seconds = 1e-300", "time"),
        ("seconds = 9e999", "time"),
        ("seconds = 'fast'", "time"),
        ("m = 9223372036854775807", "shape"),
        ("k = 0", "shape"),
        ("n = 1.5", "shape"),
        ("experts = 2", "shape"),
        ("threads = 4294967297", "thread count"),
        ("spread = -0.1", "spread"),
        ("samples = 0", "number of samples"),
        ("measured_at = 9e18, revision = 'later'", "date"),
        ("failure = ''", "failure"),
        ("variant = char(27) || '[2J'", "name"),
        ("variant = variant || char(0) || 'x'", "name"),
        ("variant = char(8238) || variant", "name"),
        ("format = x'51345f4b'", "name"),
        ("revision = hex(zeroblob(5000))", "name"),
    ],
)
def test_an_absurd_row_until_it_is_pruned(change, cause):
    write([row(revision="earlier"), row()])
    sql(f"UPDATE measurement SET {change} WHERE revision != 'earlier'")
    assert_refused_and_untouched(PLANNING + COPYING, f"absurd {cause}; `qtune db prune`")
    qtune("db", "prune")
    assert sql("SELECT revision FROM time") == [("earlier",)]


@pytest.mark.parametrize(
    ("table", "change", "cause"),
    [
        ("time", "seconds = -1", "time"),
        ("time", "candidate = char(27) || '[2J'", "name"),
        ("race", "dimensions = 'm=1024'", "shape"),
        ("race", "dimensions = 'm=99999999999999999999 ' || dimensions", "shape"),
        ("race", "busy = 2", "share of disturbed samples"),
        ("race", "threads = 0", "thread count"),
    ],
)
def test_an_absurd_row_of_version_2_until_it_is_pruned(table, change, cause):
    write([row(), row(n=2, samples=5, measured_at=5)])
    migrate()
    sql(f"UPDATE {table} SET {change} WHERE {'samples' if table == 'time' else 'measured_at'} = 5")
    assert_refused_and_untouched(PLANNING + COPYING, f"absurd {cause}; `qtune db prune`")
    qtune("db", "prune")
    assert sql("SELECT samples FROM time") == [(9,)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"variant": "standard/none/1x1"}, 'unknown variant "standard/none/1x1" for Q4_K'),
        ({"variant": "grid-gemv/portable/16x4-packed"}, "unknown variant"),
        ({"format": "Q9_9"}, "Q9_9"),
        ({"k": 100}, "Q4_K cannot have rows of 100 weights"),
    ],
)
def test_a_row_that_this_build_cannot_have_measured(change, cause):
    write([row(), row(**change)])
    assert_refused_and_untouched(PLANNING, cause)
    qtune("db", "prune")
    assert "1 measurement" in qtune("show")


def test_another_machines_bad_rows_do_not_stop_this_one():
    write([row(), row(machine="other", seconds=-1), row("unknown", machine="other")])
    for program in DISPATCHERS.values():
        assert "1 measurement from" in notice(start(program))
    qtune(*QUICK_TUNING, "--batch=1")
    others = "SELECT seconds FROM time JOIN race ON race = id WHERE machine = 'other' ORDER BY 1"
    assert sql(others) == [(-1,), (1e-4,)]
    assert "absurd" in complaint(start([QTUNE, "db", "export"]))
    qtune("db", "prune")
    assert sql(others) == [(1e-4,)]
