"""Ollama 0.24, in which the hook sees only the CPU backend's graphs."""

import json
import os
import subprocess

import pytest
from agreement import completions_agree
from launch import PACKED, QTUNE, status_of, trust
from ollama_server import ollama_serving
from server import PROMPT


def as_completion(answer):
    steps = [
        {
            "id": step["token"],
            "top_logprobs": [{"id": top["token"], **top} for top in step["top_logprobs"]],
        }
        for step in answer["logprobs"]
    ]
    return {"completion_probabilities": steps}


def runner_of(server):
    status = status_of(server.pid)
    assert status["healthy"], status
    [runner] = status["processes"]
    return runner


@pytest.mark.parametrize("new_engine", ["0", "1"], ids=["llama.cpp's", "its own"])
def test_a_real_model(ollama, real_model, stock, hooked, tmp_path, new_engine):
    answers = []
    for launch in (hooked, stock):
        launch.variables["OLLAMA_NEW_ENGINE"] = new_engine
        with ollama_serving(launch, ollama, tmp_path) as server:
            if launch is hooked:
                server.create("small", real_model)
            answers.append(server.generate("small", "The capital of France is", 4))
            if launch is hooked:
                runner = runner_of(server)
    assert ("starting go runner" in hooked.log) == (new_engine == "0")
    assert "Paris" in answers[0]["response"]
    assert completions_agree(*map(as_completion, answers))
    assert "/blobs/sha256-" in runner["models"][0]
    counts = runner["operations"]["matmul"]
    assert counts["taken"] > 0 and "handoff/host" not in counts["handoffs"]


def test_each_model_gets_a_process(ollama, make_model, hooked, tmp_path):
    """That is what makes packs safe. QTUNE_CHECK, and so the status, would show a stale one."""
    hooked.variables["QTUNE_VARIANT"] = PACKED
    runners, texts = [], []
    with ollama_serving(hooked, ollama, tmp_path / "store") as server:
        for seed in (0, 1):
            server.create("same-name", make_model(seed=seed))
            texts.append(server.generate("same-name", PROMPT, 4)["response"])
            runners.append(runner_of(server))
    assert runners[0]["pid"] != runners[1]["pid"] and texts[0] != texts[1]
    assert all(runner["packed_bytes"] > 0 for runner in runners)


def test_tuning_a_model_by_its_name(ollama, make_model, hooked, stock, tmp_path):
    store, database = tmp_path / "a [store]", hooked.folder / "tuning.db"
    hooked.variables |= {"QTUNE_DB": str(database), "QTUNE_VARIANT": ""}
    with ollama_serving(hooked, ollama, store) as server:
        server.create("tiny:q4", make_model(["Q4_K"], vocabulary=256, feed_forward=256, kv_heads=4))
        stock.variables |= {"OLLAMA_MODELS": str(store), "QTUNE_STATS": ""}
        stock.variables["PATH"] = f"{os.environ['PATH']}:{ollama.parent}"
        options = ["--operation", "matmul", "--batch", "1", "--threads", "2", "--db", database]
        summary = json.loads(stock.run(QTUNE, "--model", "Tiny:Q4", *options, "--json"))
        trust(database)
        server.generate("tiny:q4", PROMPT, 2)
        [runner] = status_of(server.pid)["processes"]
    assert "libggml-cpu-" in summary["ggml"]["name"]
    assert summary["command"].endswith("-- ollama serve")
    # Times of handoffs in any other ggml would be stale.
    assert runner["tuning"]["tuned"] and "stale" not in runner["tuning"]["note"], runner

    missing = [QTUNE, "inspect", "tiny:q8"]
    done = subprocess.run(missing, env=stock.environment(), capture_output=True, check=False)
    assert done.returncode == 1 and b"ollama pull" in done.stderr
