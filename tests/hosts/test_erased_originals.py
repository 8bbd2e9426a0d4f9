"""RPC workers and Ollama have no file to stand in for their weights, and still hold them once."""

import re
from pathlib import Path

import pytest
from launch import BUILD, PACKED, QTUNE, Launch, free_port, status_of
from ollama_server import ollama_serving
from server import PROMPT, serving
from test_rpc import working

SHAPE = {"layers": 4, "width": 1024, "feed_forward": 4096, "heads": 16}


def peak_of(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


@pytest.fixture
def model(make_model):
    return make_model(["Q4_K", "Q6_K"], **SHAPE)


@pytest.fixture
def launches(tmp_path_factory, model):
    """QTUNE_CHECK keeps the originals, and proves the answer. The others are without it."""
    usual = {"LD_PRELOAD": str(BUILD / "libqtune-ggml.so"), "QTUNE_VARIANT": PACKED}
    packs = model.with_suffix(".qpack")
    Launch(model.parent, variables=usual).run(QTUNE, "pack", "--model", model, "--output", packs)
    ways = [{}, {"QTUNE_CHECK": "0"}, {"QTUNE_CHECK": "0", "QTUNE_PACK_FILE": str(packs)}]
    yield [Launch(tmp_path_factory.mktemp("host"), variables=usual | way) for way in ways]
    packs.unlink()


def assert_held_once(model, launches, answers, peaks):
    assert answers[0] == answers[1] == answers[2]
    assert max(peaks[1:]) < peaks[0] - 0.8 * model.stat().st_size
    assert "mapped from" in launches[2].log


def test_an_rpc_worker(native_programs, model, launches, stock):
    answers, peaks = [], []
    for launch in launches:
        port = free_port()
        remote = ["--rpc", f"127.0.0.1:{port}", "--n-gpu-layers", "99", "--fit", "off"]
        with (
            working(launch, native_programs, port) as pid,
            serving(stock, native_programs, model, *remote) as server,
        ):
            answers.append(server.complete([5, 6, 7], n_predict=2)["completion_probabilities"])
            peaks.append(peak_of(pid))
            assert status_of(pid)["healthy"]
    assert_held_once(model, launches, answers, peaks)


@pytest.mark.parametrize("new_engine", ["0", "1"], ids=["llama.cpp's", "its own"])
def test_ollama(ollama, model, launches, tmp_path, new_engine):
    answers, peaks = [], []
    for launch in launches:
        launch.variables["OLLAMA_NEW_ENGINE"] = new_engine
        with ollama_serving(launch, ollama, tmp_path / "store") as server:
            if not answers:
                server.create("random", model)
            answers.append(server.generate("random", PROMPT[:8], 2)["logprobs"])
            [runner] = status_of(server.pid)["processes"]
            peaks.append(peak_of(runner["pid"]))
    assert_held_once(model, launches, answers, peaks)
