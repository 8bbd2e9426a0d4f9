"""`qtune status`, and what is said when nothing got faster."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from agreement import vectors_agree
from launch import BUILD, PACKED, QTUNE, Launch, status_of, trust
from server import serving

HOOK = BUILD / "libqtune-ggml.so"
# ggml has no AMX kernel for this format, which would keep it from qtune.
ONE_SHAPE = {"formats": ["IQ4_NL"], "vocabulary": 256, "feed_forward": 256, "kv_heads": 4}


@pytest.fixture
def library(native_programs):
    return native_programs / "libllama.so"


def only(status):
    [process] = status["processes"]
    return process


def test_a_running_server(native_programs, make_model, hooked):
    model = make_model()
    hooked.variables["QTUNE_VARIANT"] = PACKED
    with serving(hooked, native_programs, model, "--load-mode", "none") as server:
        server.complete()
        busy = only(status_of(server.pid))
        text = subprocess.check_output([QTUNE, "status", str(server.pid)], text=True)
        assert not status_of(server.pid, "--tuned")["healthy"]
    assert busy["healthy"] and busy["program"] == "llama-server" and busy["models"] == [str(model)]
    assert busy["packed_bytes"] == hooked.stats["packed_bytes"] < busy["resident_bytes"]
    assert busy["operations"].keys() == hooked.stats["operations"].keys()
    for name, counts in busy["operations"].items():
        assert counts.items() <= hooked.stats["operations"][name].items()
    assert f"matmul     {hooked.stats['taken']} nodes taken" in text


def test_tuned_stale_and_upgraded(native_programs, make_model, tmp_path):
    model, database = make_model(**ONE_SHAPE), tmp_path / "tuning.db"
    hook = Path(shutil.copy(HOOK, tmp_path))
    tune = ["--model", model, "--operation", "matmul", "--batch", "1", "--threads", "2"]
    Launch(tmp_path).run(QTUNE, *tune, "--db", database, "--ggml", native_programs)
    trust(database)
    variables = {"LD_PRELOAD": str(hook), "QTUNE_DB": str(database), "QTUNE_VARIANT": ""}
    launch = Launch(tmp_path, variables=variables)

    with serving(launch, native_programs, model) as server:
        server.complete()
        assert status_of(server.pid, "--tuned")["healthy"]
        with closing(sqlite3.connect(database)) as rows, rows:
            rows.execute("UPDATE time SET revision = '0123456789abcdef'")
        hook.unlink()
        shutil.copy(HOOK, hook)
        changed = only(status_of(server.pid, "--tuned"))
        assert status_of(server.pid)["healthy"]
    assert changed["hook_replaced"] and changed["tuning"]["database_changed"]
    assert len(changed["problems"]) == 2

    with serving(launch, native_programs, model) as server:
        server.complete()
        stale = only(status_of(server.pid, "--tuned"))
    assert stale["tuning"]["stale"] and "tune again" in stale["problems"][0]


def test_the_children_of_a_router(native_programs, make_model, hooked, tmp_path):
    models = make_model(layers=1), make_model(layers=2)
    hooked.variables["QTUNE_STATS"] = str(hooked.folder / "stats-%p.json")
    hooked.variables["LLAMA_CACHE"] = hooked.variables["HF_HOME"] = str(hooked.folder)
    with serving(hooked, native_programs, None, "--models-dir", tmp_path, "--offline") as router:
        assert not status_of(router.pid)["healthy"]
        for model in models:
            router.complete(model=model.stem)
        children = status_of(router.pid)["processes"]
    assert sorted(child["models"] for child in children) == [[str(model)] for model in models]
    for child in children:
        stats = json.loads((hooked.folder / f"stats-{child['pid']}.json").read_text())
        assert stats["taken"] == child["operations"]["matmul"]["taken"] > 0


def test_another_users_process():
    """Root asks as nobody about this process, and anyone else about the first."""
    is_root = os.getuid() == 0
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        command = [shutil.copy(QTUNE, folder), "status", str(os.getpid() if is_root else 1)]
        done = subprocess.run(command, user=65534 if is_root else None, capture_output=True)
    assert done.returncode == 1 and not done.stdout and b"as its owner or as root" in done.stderr


def test_processes_that_cannot_answer():
    assert "the hook is not in it" in only(status_of(os.getpid()))["problems"][0]
    with subprocess.Popen(["true"]) as gone:
        pass
    for word, code, message in [(gone.pid, 1, "no process"), ("x", 2, "not a process id")]:
        done = subprocess.run([QTUNE, "status", str(word)], capture_output=True, text=True)
        assert done.returncode == code and message in done.stderr


@pytest.mark.parametrize(
    ("name", "kept"),
    [("libhwloc.so.15", True), ("libsqlite3.so.0", True), ("libjansson.so.4", False)],
)
def test_a_missing_library(evaluate, make_model, stock, tmp_path, name, kept):
    """An empty file of its name keeps the loader from the real one."""
    (tmp_path / name).touch()
    (tmp_path / "tuning.db").touch()
    variables = {"LD_PRELOAD": str(HOOK), "LD_LIBRARY_PATH": str(tmp_path)}
    variables |= {"QTUNE_DB": str(tmp_path / "tuning.db"), "QTUNE_VARIANT": PACKED}
    slim, model = Launch(tmp_path, variables=variables), make_model()
    [ours], [theirs] = evaluate(slim, model), evaluate(stock, model)
    assert ours["logits"] != theirs["logits"] and vectors_agree(ours["logits"], theirs["logits"])
    assert slim.log.count("qtune: going on without") == slim.log.count(name) == 1
    assert slim.engaged == kept


def test_why_nothing_got_faster(native_programs, evaluate, make_model, hooked):
    hooked.run(native_programs / "llama-bench", "--help")
    assert "never engaged: the program computed no graph" in hooked.log
    hooked.run(sys.executable, "-c", "")
    assert "never engaged: no model was run with ggml" in hooked.log
    hooked.variables |= {"QTUNE_VARIANT": "handoff/host", "QTUNE_OFF": "attention"}
    evaluate(hooked, make_model())
    assert hooked.log.count("nothing got faster: every node was left to ggml") == 1
    assert "never engaged" not in hooked.log
