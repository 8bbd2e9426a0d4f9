"""Every command, and the hook, work with an operation that they have never heard of."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

BUILD = Path(os.environ["QTUNE_TEST_BUILD"])
TOY = BUILD / "tests/toy/qtune_toy"
FORWARD, BACKWARD, HOST = "bias/portable/forward", "bias/portable/backward", "handoff/host"
ONLY = "--operation=TOY"


def output(*command, **settings):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("QTUNE_")}
    environment = kept | {name: str(value) for name, value in settings.items()}
    return subprocess.check_output(command, text=True, env=environment)


def report(*arguments, program=TOY):
    return json.loads(output(program, *arguments, "--json"))


@pytest.fixture(scope="module")
def ggml():
    if not os.environ["QTUNE_TEST_GGML_DIR"]:
        pytest.skip("QTUNE_TEST_GGML_DIR names no folder with a libggml")
    return "--ggml=" + os.environ["QTUNE_TEST_GGML_DIR"]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, ggml):
    path = tmp_path_factory.mktemp("toy") / "tuned.db"
    result = report("--all", ONLY, ggml, "--db", path, "--threads=2", "--batch=1,64")
    assert (result["measured"], result["missing"]) == (2, 0)
    return path


def with_winner(tuned, folder, winner):
    """A copy in which the times leave no doubt."""
    path = shutil.copy(tuned, folder / "edited.db")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE race SET busy = 0")
        database.execute(
            "UPDATE time SET spread = 0, samples = 9, seconds = IIF(candidate = ?, 1e-5, 4e-5)",
            [winner],
        )
        database.execute("UPDATE time SET second_seconds = seconds")
    return path


def test_it_is_verified():
    assert output(TOY, "verify", ONLY).startswith("2 of 2 pairs of variant and format match")


def test_its_races_are_stored_and_outlive_a_qtune_without_it(tuned, tmp_path):
    races = report("db", "export", tuned)["races"]
    assert [(race["operation"], race["format"], race["sizes"]) for race in races] == [
        ("toy", "FLOAT", {"length": 4096, "n": n}) for n in (1, 64)
    ]
    for race in races:
        timed = {time["candidate"] for time in race["times"] if time["seconds"] > 0}
        assert timed == {FORWARD, BACKWARD, HOST}

    output(BUILD / "qtune", "db", "merge", tmp_path / "merged.db", tuned)
    assert report("db", "export", tmp_path / "merged.db")["races"] == races
    assert "no usable rows" in output(BUILD / "qtune", "show", "--format=q4_k", "--db", tuned)


def test_it_is_shown(tuned, tmp_path, ggml):
    show = ["show", ggml, "--threads=2", "--db", with_winner(tuned, tmp_path, BACKWARD)]
    [plan] = report(*show)["operations"]["toy"]["plans"]
    assert (plan["format"], plan["length"]) == ("FLOAT", 4096)
    assert plan["ranges"][0].items() >= {"variant": BACKWARD, "gain": 4}.items()
    assert "toy FLOAT of 4096, 2 threads" in output(TOY, *show)
    output(TOY, *show, "--html", tmp_path / "page.html")
    assert f"n = 1: {BACKWARD}, measured" in (tmp_path / "page.html").read_text()


def test_it_is_benchmarked(ggml):
    result = report("bench", ONLY, ggml, "--threads=1", "--batch=4", "--budget=30")
    [case] = result["operations"]["toy"]["cases"]
    assert case["variant"] == FORWARD and case["over_best_peer"] > 0 and case["peak_share"] > 0


@pytest.mark.parametrize(
    ("winner", "off", "variants"),
    [
        (FORWARD, "", {FORWARD: 1}),
        (BACKWARD, "", {BACKWARD: 1}),
        (HOST, "", {}),
        (FORWARD, "toy", {}),
    ],
)
def test_the_hook_runs_the_winner(tuned, tmp_path, winner, off, variants):
    output(
        BUILD / "tests/dispatch/ggml_program",
        LD_PRELOAD=BUILD / "tests/toy/libqtune-ggml.so",
        QTUNE_DB=with_winner(tuned, tmp_path, winner),
        QTUNE_OFF=off,
        QTUNE_CHECK=64,
        QTUNE_STATS=tmp_path / "stats.json",
    )
    counts = json.loads((tmp_path / "stats.json").read_text())["operations"]["toy"]
    assert counts["variants"] == variants
    assert counts["handoffs"] == ({} if variants else {HOST: 1})
    assert (counts["check"]["outputs"], counts["check"]["failures"]) == (64 * len(variants), 0)
