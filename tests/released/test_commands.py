"""Scripts that were written for version 0.1.0 still work: its flags, variables and fields."""

import csv
import json
import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from commands import COMMANDS, JSON_COMMANDS, TunedFolder, walk

SAMPLES = Path(__file__).with_name("samples")

# These depend on the CPU or on how the times fall, so they may be null or empty in any run.
MAY_BE_EMPTY = (".runner_up", ".margin", ".noise", ".gain", ".divergences", ".control_drift")
MAY_BE_EMPTY += (".cpu_quota", ".features", ".ranges_without_pack", ".workload_seconds.")
# A race that another process has disturbed gives no gain to quote.
MAY_BE_EMPTY += ("generation.over_host", "prompt.over_host", ".products_over_host", ".predicted_")

ARGUMENTS = {"--format": "q4_k", "--shape": "64x256", "--machine": "0123456789abcdef"}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    if not (ggml := os.environ.get("QTUNE_TEST_GGML_DIR")):
        pytest.skip("QTUNE_TEST_GGML_DIR names no folder with a libggml")
    return TunedFolder(Path(os.environ["QTUNE_BUILD"]), ggml, tmp_path_factory.mktemp("released"))


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_text())


def values_by_path(document):
    values = defaultdict(list)
    for path, value in walk(document):
        values[path].append(value)
    return values


def broken_fields(released, today):
    """What a reader of the released document would miss in today's. Added fields do no harm."""
    now, broken = values_by_path(today), []
    for path, old in values_by_path(released).items():
        old_types = {type(value) for value in old if value is not None}
        new_types = {type(value) for value in now[path] if value is not None}
        if float in old_types:
            old_types.add(int)
        if old_types and not new_types and not any(part in path for part in MAY_BE_EMPTY):
            broken.append(f"{path} has no value")
        if old_types and not new_types <= old_types:
            broken.append(f"{path} has another type")
        if dict in old_types:
            keys = set.intersection(*(set(value) for value in old if isinstance(value, dict)))
            objects = [value for value in now[path] if isinstance(value, dict)]
            lost = {key for key in keys if "/" not in key and any(key not in o for o in objects)}
            broken += [f"{path}.{key} is missing" for key in sorted(lost)]
    return broken


@pytest.mark.parametrize(
    ("today", "complaint"),
    [
        ({"rows": [{"n": 2, "time": 1, "why": "slow", "new": 0}]}, None),
        ({"rows": [{"n": 2, "time": 0.5}]}, ".rows[].why is missing"),
        ({"rows": [{"n": 2, "time": 0.5, "why": None}, {"time": 1}]}, ".rows[].n is missing"),
        ({"rows": [{"n": 2.5, "time": 0.5, "why": None}]}, ".rows[].n has another type"),
        ({"rows": [{"n": None, "time": 0.5, "why": None}]}, ".rows[].n has no value"),
        ({"rows": []}, ".rows[] has no value"),
    ],
)
def test_the_comparison_notices(today, complaint):
    broken = broken_fields({"rows": [{"n": 1, "time": 0.5, "why": None}]}, today)
    assert complaint in broken if complaint else not broken


@pytest.mark.parametrize("name", [*JSON_COMMANDS, "stats"])
def test_every_json_field_is_still_there(tuned, name):
    if name == "validate" and not (shutil.which("llama-server") and shutil.which("curl")):
        pytest.skip("llama-server or curl is not on PATH")
    assert broken_fields(sample(name), tuned.document(name)) == []


def test_csv_columns_keep_their_places(tuned):
    released, _ = csv.reader((SAMPLES / "db-export.csv").read_text().splitlines())
    header, *rows = csv.reader(tuned.succeed("db export --csv").stdout.splitlines())
    assert header[: len(released)] == released
    assert ["Q4_K", "256", "256", "0", "1", "1"] in [row[1:7] for row in rows]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_still_accepted(tuned, command):
    flags = sample("flags")[command]
    assert set(flags) <= set(tuned.flags(command))
    line = command
    for name, *argument in map(str.split, flags):
        if name not in ("--help", "--version"):
            line += f" {name} {ARGUMENTS.get(name, '1') if argument else ''}"
    tuned.succeed(f"{line} --help")
    assert tuned.run(f"{line} --misspelt --help").returncode == 2


def chosen_variants(report):
    return {part["variant"] for plan in report["plans"] for part in plan["ranges"]}


def test_every_variable_still_has_its_effect(tuned):
    """The sample "stats" needs the other two, QTUNE_STATS and QTUNE_CHECK."""
    show = "show --format q4_0 --threads 1"
    shutil.copy(tuned.folder / "tuning.db", tuned.folder / "other.db")
    assert tuned.json("info", QTUNE_DB="other.db")["database"]["path"].endswith("other.db")
    assert tuned.json(show, QTUNE_PACK_MB="3")["pack_budget_bytes"] == 3 << 20
    for workload in ("prompt", "generate", "balanced"):
        assert tuned.json(show, QTUNE_WORKLOAD=workload)["workload"] == workload
    forced = "standard/portable/16x4-packed"
    assert chosen_variants(tuned.json(show, QTUNE_VARIANT=forced)) == {forced}
    for variant in chosen_variants(tuned.json(show, QTUNE_ISA="portable")):
        assert "/portable/" in variant or variant.startswith("handoff/")
    silent, brief, detailed = (tuned.run_hooked(QTUNE_LOG=level).stderr for level in "012")
    assert 0 == len(silent) < len(brief) < len(detailed)
