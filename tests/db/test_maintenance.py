"""`qtune db merge`, `db export`, `db machines` and `db prune`."""

import csv
import io
import shutil
from pathlib import Path

import pytest
from databases import (
    DAY,
    DB,
    HOST,
    NOW,
    QTUNE,
    QUICK_TUNING,
    ROWDOT,
    VERSION_1,
    complaint,
    folder_contents,
    migrate,
    qtune,
    qtune_json,
    row,
    sql,
    start,
    this_build,
    write,
)


def test_a_fleet_of_two_kinds():
    kinds = {
        f"node{kib}.db": {"HWLOC_SYNTHETIC": f"l2:2(size={kib << 10}) core:1 pu:1"}
        for kib in (512, 1024)
    }
    for n, (path, kind) in enumerate(kinds.items(), 1):
        qtune(*QUICK_TUNING, f"--batch={n}", "--db", path, **kind)
    assert qtune_json("db", "merge", DB, *kinds)["machines"] == 2
    exported = qtune("db", "export")
    assert qtune_json("db", "merge", DB, *reversed(kinds))["merged"] == 0
    assert qtune("db", "export") == exported

    for path, kind in kinds.items():
        alone = qtune_json("show", "--threads=1", "--db", path, **kind)
        assert qtune_json("show", "--threads=1", **kind)["plans"] == alone["plans"]
    stranger = qtune("show", "--format=Q8_0")
    assert "no rows for this kind of machine" in stranger and "measured" not in stranger
    assert "L2=512K" in stranger and "L2=1024K" in stranger


def test_the_version_1_file_exports_as_it_always_has():
    shutil.copyfile(VERSION_1, DB)
    expected = VERSION_1.with_suffix(".json").read_text()
    assert qtune("db", "export") == expected
    assert qtune("db", "export", VERSION_1, QTUNE_DB="another.db") == expected


def test_a_migrated_file_exports_the_same_rows_and_its_races():
    shutil.copyfile(VERSION_1, DB)
    before, table = qtune_json("db", "export"), qtune("db", "export", "--csv")
    migrate()
    after = qtune_json("db", "export")
    races = after.pop("races")
    assert after == before | {"format_version": 2, "findings": []}
    assert qtune("db", "export", "--csv") == table

    times = [time["seconds"] for race in races for time in race["times"]]
    assert times == [values["seconds"] for values in before["measurements"]]
    lines = list(csv.DictReader(io.StringIO(qtune("db", "export", "--csv", "--races"))))
    assert [float(line["seconds"]) for line in lines] == times
    assert {line["operation"] for line in lines} == {"matmul"}


def test_machines_are_listed_a_line_each():
    write([row(), row(HOST), row(n=2), row(machine="other", measured_at=DAY)], "fleet.db")
    listed = {found["key"]: found for found in qtune_json("db", "machines", "fleet.db")["machines"]}
    assert listed[this_build()[0]].items() >= {"here": True, "races": 2, "measurements": 3}.items()
    assert listed["other"].items() >= {"here": False, "races": 1, "measured_at": DAY}.items()
    _, here, other = qtune("db", "machines", "fleet.db").splitlines()
    assert here.startswith(this_build()[0] + " (this)")
    assert other.split() == ["other", "1", "1", "1970-01-02", "kind", "other"]


HOSTILE = ["=1+1", " @SUM(A1)", "-2", "+3", 'a,"b"', "'); DROP TABLE host; --", "é%n<b>\\"]


def test_names_survive_a_merge_and_both_exports():
    rows = [
        row(name, n, machine="m" + name, format=name, revision=name, failure=name)
        for n, name in enumerate(HOSTILE, 1)
    ]
    rows.append(row(machine="z", experts=True, seconds=1.23456789e-5))
    rows.sort(key=lambda values: values["machine"].encode())
    write(rows, "in.db")
    qtune("db", "merge", DB, "in.db")
    assert qtune_json("db", "export")["measurements"] == rows

    def as_cell(value):
        if isinstance(value, str):
            return "'" * (value.strip()[0] in "=+-@") + value
        return "" if value is None else str(value + 0)

    table = list(csv.DictReader(io.StringIO(qtune("db", "export", "--csv")), strict=True))
    assert table == [{key: as_cell(value) for key, value in values.items()} for values in rows]


def test_an_empty_file_is_an_empty_database():
    open(DB, "w").close()
    assert qtune_json("db", "export")["measurements"] == []
    assert qtune("db", "export", "--csv").count("\n") == 1
    assert folder_contents() == {DB: b""}


def rows_to_prune():
    """Named by their `samples`."""
    old = {"revision": "old", "measured_at": NOW - DAY}
    rows = {
        1: row(),
        2: row(**old),  # replaced by 1
        3: row(n=2, **old),  # stale
        4: row("standard/retired/1x1-native", **old),
        5: row(HOST, revision="new ggml"),
        6: row(HOST, **old),
        7: row(n=3, measured_at=NOW - 40 * DAY),
        8: row("deep/elsewhere/1x1-packed", machine="other", **old),
        9: row(ROWDOT, machine="other", **old),  # replaced by 10
        10: row(ROWDOT, machine="other", revision="newer"),
    }
    return [values | {"samples": name} for name, values in rows.items()]


@pytest.mark.parametrize(
    ("flags", "also_removed"),
    [([], []), (["--stale"], [3, 6]), (["--older-than=30"], [7]), (["--machine=other"], [8, 10])],
)
def test_pruning(flags, also_removed):
    write(rows_to_prune(), limits=[("other", "a limit", 1, 5), ("other", "absurd", 1, -5)])
    sql("INSERT INTO host VALUES ('new ggml', 'used'), ('gone', 'unused')")
    kept = sorted(set(range(1, 11)) - {2, 4, 9, *also_removed})
    machines = 2 if 8 in kept else 1
    totals = {"removed": 10 - len(kept), "measurements": len(kept), "machines": machines}

    before = folder_contents()
    assert qtune_json("db", "prune", "--dry-run", *flags) == totals
    assert folder_contents() == before
    assert qtune_json("db", "prune", *flags) == totals
    assert [name for (name,) in sql("SELECT samples FROM time ORDER BY 1")] == kept
    assert sql("SELECT name FROM host") == [("used",)]
    assert sql("SELECT name FROM machine_limit") == [("a limit",)] * (machines - 1)


def test_pruning_gives_the_room_back():
    write([row(n=n, machine="other") for n in range(1, 1001)])
    qtune("db", "prune", "--machine=other")
    write([], "empty.db")
    qtune("db", "merge", "new.db", "empty.db")
    assert len(folder_contents()[DB]) <= len(folder_contents()["new.db"])


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["merge", DB], 2, "usage"),
        (["merge", "--db=a", DB, DB], 2, "takes no --db"),
        (["merge", DB, "missing.db"], 1, "missing.db: No such file"),
        (["export", "--csv", "--json"], 2, "not both"),
        (["prune", "--older-than=-1"], 2, "not a number of days"),
        (["prune", "--older-than=3w"], 2, "not a number of days"),
        (["prune", "--machine=' OR 1 --"], 1, "no machine ' OR 1 --"),
    ],
)
def test_mistakes(arguments, status, cause):
    write([row()])
    before = folder_contents()
    assert cause in complaint(start([QTUNE, "db", *arguments]), status)
    assert folder_contents() == before


def test_the_newer_finding_survives_a_merge_and_an_absurd_one_is_pruned():
    def add_finding(figures, date):
        write([row()])
        migrate()
        columns = f"key, 'kind', 'subject', 'revision', 'note', '{figures}', {date}"
        sql(f"INSERT INTO finding SELECT {columns} FROM machine")

    for name, figures, date in ("new.db", "a=1 b_c=9007199254740992", 2), ("old.db", "a=2", 1):
        add_finding(figures, date)
        Path(DB).rename(name)
    for inputs in ("new.db", "old.db"), ("old.db", "new.db"):
        qtune("db", "merge", "of-" + inputs[0], *inputs)
        [finding] = qtune_json("db", "export", "of-" + inputs[0])["findings"]
        assert finding["figures"] == {"a": 1, "b_c": 2**53}

    for figures in "a=-1", "a=1 b", "A=1", "a=1.5", "a=1 " * 41:
        add_finding(figures, 1)
        assert "absurd figure" in complaint(start([QTUNE, "show"]))
        qtune("db", "prune")
        assert qtune_json("db", "export")["findings"] == []
