"""Tuning with real programs: the closing runs of llama-bench, and a program's recorded cases."""

import json
import os
from pathlib import Path

import pytest
from random_model import Shape, write_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "model.gguf"
    write_model(path, Shape(layers=1, feed_forward=256, kv_heads=4, vocabulary=256), ["Q8_0"])
    return path


@pytest.fixture
def llama_bench(ggml):
    return Path(os.environ["QTUNE_TEST_GGML_DIR"]).parent / "bin/llama-bench"


def test_the_figures_are_those_of_llama_bench(simulated, model, ggml, llama_bench):
    spy = simulated.folder / "spy"
    spy.write_text(
        f"""#!/bin/sh
        out=$('{llama_bench}' "$@") || exit
        printf '{{"hook": "%s", "db": "%s", "out": %s}}\\f' "$LD_PRELOAD" "$QTUNE_DB" "$out" >>runs
        printf %s "$out"
        """
    )
    spy.chmod(0o755)
    arguments = ["--model", model, ggml, "--threads=1", "--context=256"]
    verdict = simulated.json(*arguments, SIM_MODEL=1, SIM_PROGRAM=spy)["verdict"]
    runs = map(json.loads, (simulated.folder / "runs").read_text().split("\f")[:-1])
    stock, tuned, untuned, quantized = runs
    assert not stock["hook"] and "libqtune-ggml.so" in tuned["hook"] == untuned["hook"]
    assert tuned["db"] == str(simulated.database) != untuned["db"]
    for way, run in {"stock": stock, "untuned": untuned, "tuned": tuned}.items():
        printed = [row[way] for row in verdict["tokens_per_second"][:2]]
        assert printed == pytest.approx([test["avg_ts"] for test in run["out"]], rel=1e-3)
    expected = {"n_depth": 256, "type_k": "q8_0", "type_v": "q8_0", "n_threads": 1}
    assert all(test.items() >= expected.items() for test in quantized["out"])


def test_a_programs_own_cases_are_recorded_and_tuned(qtune, model, llama_bench):
    program = [llama_bench, "-m", model, "-p", "3,30", "-n", 0, "-t", 1, "-r", 1, "-fa", 0]
    result = json.loads(qtune.run("record", "--json", "--budget=800", "--", *program))
    recorded = result["recorded"]
    assert {(case["m"], case["k"], case["threads"]) for case in recorded} == {(256, 256, 1)}
    assert {case["n"] for case in recorded} == {1, 3, 32}  # the last token alone gets logits
    assert sum(case["share"] for case in recorded) == pytest.approx(1)
    assert qtune.distinct("n") == {1, 3, 32} and "handoff/host" in qtune.distinct("variant")
    assert result["command"].startswith(f"qtune run -- {llama_bench} -m ")

    for _ in range(2):
        qtune.run("run", "--", *program, QTUNE_RECORD="cases", QTUNE_VARIANT="handoff/vecdot")
    lines = [json.loads(line) for line in (qtune.folder / "cases").read_text().splitlines()]
    assert sum(line.get("share", 0) for line in lines) == pytest.approx(2)
    result = qtune.json("--cases=cases", "--budget=800")
    assert [case["n"] for case in result["recorded"]][0] == 32
    assert result["measured"] + result["kept"] == 3


CASE = {"operation": "matmul", "format": "Q4_K", "n": 1, "threads": 1, "slices": 1, "seconds": 1}
CASE |= {"sizes": {"m": 64, "k": 256, "experts": 0}}


@pytest.mark.parametrize(
    "change",
    [
        {"n": 0},
        {"n": 2**40},
        {"threads": 0},
        {"seconds": -1},
        {"format": "Q9"},
        {"sizes": {"m": 64, "k": 100, "experts": 0}},
        {"sizes": {"m": 2**40, "k": 256, "experts": 0}},
        {"sizes": dict.fromkeys("abcdefghij", 1)},
    ],
)
def test_a_bad_case_is_refused(simulated, change):
    (simulated.folder / "cases").write_text(f"{json.dumps(CASE)}\n{json.dumps(CASE | change)}\n")
    simulated.run("--cases=cases", status=1)
    assert "line 2 is no case" in simulated.err and not simulated.database.exists()


def test_a_program_that_computes_nothing_is_an_error(qtune):
    qtune.run("record", "--", "/bin/true", status=1)
    assert "no case was recorded" in qtune.err
