"""How tuning ends, on the simulated machine and llama-bench of simulated.c."""

import json
import re
import shlex

import pytest
from random_model import Shape


@pytest.fixture
def model(hollow_model):
    return hollow_model(Shape(layers=2, vocabulary=1024), name="<b>.gguf")


@pytest.fixture
def tune(simulated, model, ggml):
    def run(*arguments, SIM_MODEL=1.1, **variables):
        return simulated.json("--model", model, ggml, *arguments, SIM_MODEL=SIM_MODEL, **variables)

    return run


def test_the_verdict_is_measured_stored_and_shown_first(simulated, tune, model, ggml):
    verdict = tune()["verdict"]
    assert not (verdict["lost"] or verdict["busy"] or verdict["stale"])
    rows = verdict["tokens_per_second"]
    assert [(row["phase"], row["depth"] > 0) for row in rows] == [
        (phase, deep) for deep in (False, True) for phase in ("prompt", "generation")
    ]
    for row, stock in zip(rows, (1000, 200, 800, 160), strict=True):
        figures = [row[name] for name in ("stock", "untuned", "tuned", "gain")]
        assert figures == pytest.approx([stock, 2 * stock, 2.2 * stock, 2.2], rel=1e-4)
    assert tune(SIM_MODEL=1.5)["verdict"] == verdict
    assert simulated.json("show", ggml)["verdicts"] == [verdict]
    assert simulated.json("show", ggml, QTUNE_WORKLOAD="prompt")["verdicts"][0]["stale"]

    lines = simulated.run("show", "--model", model, ggml).splitlines()
    assert lines[0] == "verdict   <b>.gguf: the tuned plan is used"
    assert lines[2].endswith("at depth 0: stock 1000.0, untuned 2000.0, tuned 2200.0 (2.20x)")
    summary = simulated.run("--model", model, ggml, SIM_MODEL=1)
    assert "\n".join(lines[:7]) in summary and "Estimate" not in summary
    simulated.run("show", "--model", model, ggml, "--html=page.html")
    page = (simulated.folder / "page.html").read_text()
    assert re.search(r"</h1>\s*<table class='facts'>\s*<tr><th>verdict<td>&#60;b&#62;", page)


def test_a_plan_that_loses_is_not_used_until_it_is_raced_again(simulated, tune, model, ggml):
    def variants(*arguments):
        plans = simulated.json("show", "--model", model, ggml, *arguments)["plans"]
        return {(plan["hold"], span["variant"]) for plan in plans for span in plan["ranges"]}

    defaults, host = variants(), {"SIM_FASTEST": "handoff/host"}
    assert not tune(SIM_MODEL=0.995, **host)["verdict"]["lost"]
    assert variants() == {("host", "handoff/host")} != defaults
    verdict = tune("--force", SIM_MODEL=0.98, **host)["verdict"]
    assert verdict["lost"] and verdict["tokens_per_second"][0]["gain"] == pytest.approx(2)
    assert variants() == defaults
    text = simulated.run("show", "--model", model, ggml)
    assert "lost to the defaults, and is not used" in text and ", vetoed" in text
    tune("--force", **host)
    assert variants() == {("host", "handoff/host")}


@pytest.fixture
def holds(simulated, model, ggml):
    def show(*arguments, **variables):
        plans = simulated.json("show", "--model", model, ggml, *arguments, **variables)["plans"]
        return {(plan["hold"], span["variant"]) for plan in plans for span in plan["ranges"]}

    return show


@pytest.mark.parametrize("fault", ["SIM_CRASH", "SIM_FREEZE"])
@pytest.mark.parametrize("run", [1, 2, 7], ids=["probe", "empty", "deep"])
def test_a_plan_that_crashes_or_hangs_is_not_used(simulated, tune, holds, ggml, fault, run):
    defaults = holds()
    verdict = tune(SIM_FASTEST="handoff/host", **{fault: run})["verdict"]
    assert verdict["lost"] and verdict["failed"] and holds() == defaults
    assert "crashed or hung" in simulated.run("show", ggml).splitlines()[0]


def test_a_verdict_does_not_outlive_its_plan(simulated, tune, ggml):
    def is_stale():
        [verdict] = simulated.json("show", ggml)["verdicts"]
        return verdict["stale"]

    assert tune(SIM_MODEL=0.9)["verdict"]["lost"]
    simulated.run("--format=q8_0", "--shape=64x256", "--batch=1", ggml)
    assert not is_stale()
    simulated.run("--format=q4_k", "--shape=64x256", "--batch=1", ggml)
    assert is_stale() and ": stale, as" in simulated.run("show", ggml).splitlines()[0]
    tune("--force", "--kernels-only")
    result = tune()
    assert not (result["measured"] or result["verdict"]["lost"] or is_stale())
    simulated.sql("UPDATE finding SET measured_at = measured_at + 1e9 WHERE kind = 'parameters'")
    assert is_stale() == bool(simulated.sql("SELECT 1 FROM finding WHERE kind = 'parameters'"))


def test_a_tuning_on_few_threads_speaks_only_for_those(
    simulated, qtune_run, tune, holds, model, ggml
):
    simulated.environment |= {"HWLOC_SYNTHETIC": "l3:1 core:64 pu:1"}
    defaults, few = holds(), holds("--threads=1")
    tune("--threads=1", SIM_FASTEST="handoff/host")
    assert holds() == defaults and holds("--threads=1") != few
    assert qtune_run("llama-server", "-m", model) == ""
    assert qtune_run("llama-server", "-m", model, "-t", 1) == "-ub 1024 -fa off"

    usual = tune()["verdict"]
    tune("--threads=1", "--force")
    assert usual in simulated.json("show", ggml)["verdicts"]
    assert qtune_run("llama-server", "-m", model) == "-t 64 -tb 64 -ub 1024 -fa off"


@pytest.mark.parametrize("fastest", ["handoff/host", "handoff/vecdot"])
def test_times_of_another_ggml_move_nothing(simulated, tune, holds, fastest):
    def handoffs(choices):
        return {choice for choice in choices if choice[1].startswith("handoff/")}

    defaults = handoffs(holds())
    tune("--kernels-only", SIM_FASTEST=fastest)
    assert handoffs(holds()) - defaults
    simulated.sql("UPDATE time SET revision = ? WHERE candidate LIKE 'handoff/%'", "0" * 16)
    assert handoffs(holds()) <= defaults


def test_a_host_on_amx_is_the_one_to_beat_twice(simulated, tune, holds):
    assert holds(SIM_HOST_AMX=1) == {("host", "handoff/host")}
    tune("--kernels-only", SIM_HOST_AMX=1)
    assert simulated.distinct("second_seconds > 0", "variant = 'handoff/host'") == {1}
    assert "host" not in {hold for hold, _ in holds(SIM_HOST_AMX=1)}


def test_a_busy_machine_gives_no_verdict_and_is_measured_again(tune):
    verdict = tune(SIM_MODEL=0.5, SIM_BUSY=1)["verdict"]
    assert verdict["busy"] and not verdict["lost"] and not verdict["settings"]
    assert all(row["gain"] is None for row in verdict["tokens_per_second"])
    assert not tune()["verdict"]["busy"]


@pytest.mark.parametrize(("budget", "slowdown"), [(10, 1), (40, 10), (120, 30)])
def test_the_verdict_fits_the_budget(simulated, tune, budget, slowdown):
    report = simulated.folder / "report"
    result = tune(f"--budget={budget}", SIM_SLOWDOWN=slowdown, SIM_REPORT=report)
    assert result["verdict"]["tokens_per_second"][0]["stock"] == pytest.approx(1000 / slowdown)
    assert float(report.read_text().split()[0]) <= budget + 0.01


@pytest.mark.parametrize(
    ("flag", "speed", "why"),
    [
        ("--kernels-only", 1, None),
        ("--batch=1,512", 1, "only a part of it is tuned"),
        ("--budget=9", 1, "it needs a larger --budget"),
        ("--force", 0, "it fails"),
    ],
)
def test_without_a_verdict_there_is_a_reason_and_an_estimate(tune, flag, speed, why):
    result = tune(flag, SIM_MODEL=speed)
    assert (result["verdict"], result["why_no_verdict"]) == (None, why)
    assert result["generation"]["predicted_speedup"] > 1


def test_settings_are_found_and_applied_unless_the_user_gives_them(
    simulated, qtune_run, tune, model
):
    result = tune("--threads=1,2,4", "--budget=600")
    settings = {
        row["flags"]: (row["gain"], row["applied"]) for row in result["verdict"]["settings"]
    }
    assert settings == {
        "-t 2": (None, True),
        "-tb 4": (1.5, True),
        "-ub 1024": (1.04, True),
        "-fa off": (1.1, True),
        "-ctk q8_0 -ctv q8_0": (1.25, False),
    }
    all_flags = "-t 2 -tb 4 -ub 1024 -fa off"
    assert shlex.join(shlex.split(result["command"])[6:]) == all_flags

    assert qtune_run("llama-server", "-m", model) == all_flags
    assert qtune_run("llama-cli", LLAMA_ARG_MODEL=model, LLAMA_ARG_THREADS=3) == "-ub 1024 -fa off"
    assert (
        qtune_run("llama-server", "--model", model, "--ubatch_size", 64, "-ctv", "q8_0")
        == "-t 2 -tb 4"
    )
    assert qtune_run("llama-server", "-m", model, "-tb", 1, "--embeddings") == "-t 2 -fa off"
    assert qtune_run("llama-bench", "-m", model) == "-t 2 -ub 1024 -fa 0"
    for offload in ["-ngl", 99], ["--n-gpu-layers", "all"], ["-dev", "CUDA0"], ["--rpc", "a:1"]:
        assert qtune_run("llama-server", "-m", model, *offload) == "-t 2 -tb 4"
    assert qtune_run("llama-server", "-m", model, LLAMA_ARG_N_GPU_LAYERS=9) == "-t 2 -tb 4"
    assert qtune_run("llama-server", "-m", model, "-ngl", 0, "-dev", "none") == all_flags
    for command, why in [
        (["llama-simple", "-m", model, "Hello"], "needs a llama.cpp program"),
        (["whisper-cli", "-m", model], "needs a llama.cpp program"),
        (["llama-server", "-m", "absent.gguf"], "absent.gguf"),
    ]:
        assert qtune_run(*command) == "" and why in simulated.err
    assert qtune_run("llama-server", "-m", model, HWLOC_SYNTHETIC="l3:1 core:8 pu:1") == ""
    assert "no settings are stored" in simulated.err


@pytest.fixture
def qtune_run(simulated):
    """Returns the words that --apply adds to a command, whose program only prints them."""

    def run(program, *arguments, **variables):
        script = simulated.folder / program
        script.write_text(f'#!/bin/sh\nshift {len(arguments)}\necho "$*"\n')
        script.chmod(0o755)
        return simulated.run("run", "--apply", "--", script, *arguments, **variables).strip()

    return run


def test_bench_shows_scaling_and_writes_one_file(simulated, ggml):
    machine = {"HWLOC_SYNTHETIC": "package:2 numa:1 l3:1 core:6 pu:2"}
    text = simulated.run("bench", ggml, "--report=report.json", **machine)
    report = json.loads((simulated.folder / "report.json").read_text())
    assert report["machine"].items() >= {"cpus": 24, "cores": 12, "numa_nodes": 2}.items()
    assert {row["threads"] for row in report["scaling"]} >= {1, 2, 4, 8, 12, 16, 24}
    assert len(report["cases"]) == len(report["scaling"]) == len(text.splitlines()) - 1
    for row in report["scaling"]:
        speedup = 1 if row["n"] == 1 else row["threads"]
        figures = [row["speedup"], row["peer_speedup"], row["efficiency"] * row["threads"]]
        assert figures == pytest.approx([speedup] * 3, rel=0.01)
    assert re.search(r"^Q8_0 +4096x4096 +4 +1 +\S+ +1.00x +25% ", text, re.MULTILINE)
    simulated.run("bench", "--report=report.json", status=1)
    assert json.loads((simulated.folder / "report.json").read_text()) == report
