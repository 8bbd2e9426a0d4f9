"""The commands and the dispatcher on read-only, shared and full storage."""

import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from databases import (
    DB,
    DISPATCHERS,
    QTUNE,
    QUICK_TUNING,
    complaint,
    finish,
    folder_contents,
    notice,
    qtune,
    row,
    sql,
    start,
    write,
)

# Root obeys permissions only without this capability.
OBEDIENT = []
if os.geteuid() == 0:
    OBEDIENT = [shutil.which("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-all"]


def make_read_only(file_mode=0o444):
    for path in Path().iterdir():
        path.chmod(file_mode)
    Path().chmod(0o555)
    assert subprocess.run([*OBEDIENT, "touch", "probe"], capture_output=True).returncode == 1


@pytest.mark.parametrize("file_mode", [0o444, 0o644])
def test_a_read_only_folder(file_mode, tmp_path_factory):
    write([row(), row(n=2)])
    make_read_only(file_mode)
    before = folder_contents()
    for program in DISPATCHERS.values():
        assert "2 measurements from" in notice(start([*OBEDIENT, *program]))
    elsewhere = tmp_path_factory.mktemp("writable") / "out.db"
    for command, result in [
        (["show", "--threads=1"], "measured"),
        (["db", "export", "--csv"], "Q4_K"),
        (["db", "merge", elsewhere, DB], "2 measurements merged"),
        (["db", "prune", "--dry-run", "--older-than=0"], "2 measurements would be removed"),
    ]:
        assert result in finish(start([*OBEDIENT, QTUNE, *command]))[0]
    for command in ["db", "prune", "--older-than=0"], [*QUICK_TUNING, "--batch=1"]:
        assert "read-only" in finish(start([*OBEDIENT, QTUNE, *command]), status=1)[1]
    for output in "new.db", "new/new.db":
        assert "denied" in complaint(start([*OBEDIENT, QTUNE, "db", "merge", output, DB]))
    assert folder_contents() == before


def assert_read_and_untouched(rows):
    before = folder_contents()
    for program in DISPATCHERS.values():
        assert f"{rows} measurements from" in notice(start([*OBEDIENT, *program]))
    assert f"{rows} measurements from" in finish(start([*OBEDIENT, QTUNE, "show"]))[0]
    exported = finish(start([*OBEDIENT, QTUNE, "db", "export", "--csv"]))[0]
    assert exported.count("Q4_K") == rows
    assert folder_contents() == before


@pytest.mark.parametrize("with_log", [False, True])
def test_a_file_that_someone_put_in_wal_mode(with_log):
    write([row(n=n) for n in (1, 2, 3)], "live")
    with closing(sqlite3.connect("live", isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        writer.execute("DELETE FROM measurement WHERE n = 3")
        if with_log:  # which alone knows that the row is gone
            shutil.copyfile("live", DB)
            shutil.copyfile("live-wal", DB + "-wal")
    os.rename("live", "unused" if with_log else DB)
    Path("unused").unlink(missing_ok=True)
    assert_read_and_untouched(2)
    make_read_only(0o644)
    assert_read_and_untouched(2)

    Path().chmod(0o755)
    qtune("db", "prune")
    assert sql("PRAGMA journal_mode") == [("delete",)]
    assert list(folder_contents()) == [DB]
    assert_read_and_untouched(2)


def test_a_killed_writers_journal_is_undone_where_that_is_allowed():
    write([row(n=n) for n in range(1, 1001)], "live")
    with closing(sqlite3.connect("live")) as writer:
        writer.execute("PRAGMA cache_size = 1")
        writer.execute("UPDATE measurement SET seconds = -1")
        shutil.copyfile("live", DB)
        shutil.copyfile("live-journal", DB + "-journal")
    make_read_only()
    assert "a write was interrupted" in notice(start([*OBEDIENT, *DISPATCHERS["library"]]))
    for path in Path(), *Path().iterdir():
        path.chmod(0o755)
    assert "1000 measurements" in notice(start(DISPATCHERS["library"]))


def test_eight_tuners_at_once():
    tuners = [start([QTUNE, *QUICK_TUNING, f"--batch={n}"]) for n in range(1, 9)]
    for tuner in tuners:
        finish(tuner)
    assert sql("PRAGMA integrity_check") == [("ok",)]
    assert sql("SELECT DISTINCT dimensions FROM race ORDER BY 1") == [
        (f"m=64 k=256 experts=0 n={n} format=Q8_0",) for n in range(1, 9)
    ]


def test_a_merge_that_runs_out_of_room():
    write([row()])
    write([row(n=n) for n in range(1, 1001)], "large.db")
    before = folder_contents()
    room = len(before[DB]) + 10000
    merge = start(
        [QTUNE, "db", "merge", DB, "large.db"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        restore_signals=False,  # SIGXFSZ stays ignored
    )
    assert "File too large" in complaint(merge)
    assert folder_contents() == before


@pytest.mark.parametrize("command", [["db", "export"], ["show", "--html=/dev/full"]])
def test_output_to_a_full_disk(command):
    write([row()])
    with open("/dev/full", "w") as full:
        assert "No space left" in finish(start([QTUNE, *command], stdout=full), status=1)[1]


def test_an_export_that_is_read_slowly_holds_up_no_writer():
    write([row(n=n) for n in range(1, 2001)])
    with start([QTUNE, "db", "export", "--csv"]) as export:
        export.stdout.readline()  # the rest does not fit the pipe
        sql("DELETE FROM measurement")
        assert len(export.stdout.readlines()) == 2000


@pytest.mark.parametrize("name", [":memory:", "file:a?mode=memory", "it's a %s; --", "é\x1b\n"])
def test_any_name_is_a_file(name):
    write([row()])
    qtune("db", "merge", name, DB)
    assert sorted(folder_contents()) == sorted([name, DB])
    assert "1 measurement from" in qtune("show", "--db", name)
