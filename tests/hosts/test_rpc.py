"""Workers of llama.cpp's RPC, on loopback."""

import socket
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from agreement import completions_agree
from launch import PACKED, QTUNE, Launch, free_port, status_of
from server import serving

CACHE_OPTIONS = ("--cache-type-k", "q8_0", "--flash-attn", "off")  # a product's first operand


@contextmanager
def working(launch, programs, port):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    options = ["--host", "127.0.0.1", "--port", str(port), "--threads", "2"]
    process = launch.start([programs / "ggml-rpc-server", *options])
    try:
        launch.wait_until(process, is_listening)
        yield process.pid
    finally:
        process.terminate()
        process.communicate()


@pytest.fixture
def worker(native_programs, tmp_path_factory):
    def start(port, **variables):
        launch = Launch(tmp_path_factory.mktemp("worker"), [QTUNE, "run", "--"])
        launch.variables |= {"QTUNE_VARIANT": PACKED, **variables}
        return working(launch, native_programs, port)

    return start


@pytest.fixture
def compare(native_programs, stock):
    """Asks a stock client of the workers and a stock server alone. Returns the workers' states."""

    def run(model, workers, *options, prompt="The capital of France is"):
        addresses = ",".join(f"127.0.0.1:{port}" for port in workers)
        remote = ["--rpc", addresses, "--n-gpu-layers", "99", "--fit", "off"]
        with serving(stock, native_programs, model, *remote, *options) as server:
            ours = server.complete(prompt, n_predict=4)
            states = [status_of(pid) for pid in workers.values()]
        with serving(stock, native_programs, model, *options) as server:
            assert completions_agree(ours, server.complete(prompt, n_predict=4))
        assert all(state["healthy"] for state in states), states
        return [state["processes"][0] for state in states]

    return run


def test_a_real_model_on_two_workers(worker, compare, real_model, make_model):
    with ExitStack() as first, ExitStack() as second:
        workers = {}
        for stack in (first, second):
            port = free_port()
            workers[port] = stack.enter_context(worker(port))
        states = compare(real_model, workers)
        assert all(state["operations"]["matmul"]["handed_off"] == 0 for state in states)
        size = Path(real_model).stat().st_size
        assert all(0.25 * size < state["packed_bytes"] < 0.75 * size for state in states)

        second.close()
        workers[port] = second.enter_context(worker(port))
        kept, restarted = compare(make_model(layers=4), workers)
        assert kept["pid"] == states[0]["pid"] and restarted["pid"] != states[1]["pid"]
        assert 0 < kept["packed_bytes"] < size / 20


@pytest.mark.parametrize("checked_outputs", ["4", "0"], ids=["originals kept", "originals erased"])
def test_another_model_at_the_same_addresses(worker, compare, make_model, checked_outputs):
    port = free_port()
    with worker(port, QTUNE_CHECK=checked_outputs) as pid:
        [idle] = status_of(pid)["processes"]
        assert not idle["engaged"] and "computed no graph" in idle["problems"][0]
        sizes = [
            compare(make_model(seed=seed), {port: pid}, *options)[0]["packed_bytes"]
            for seed, options in enumerate([(), CACHE_OPTIONS])
        ]
        [after] = status_of(pid)["processes"]
        assert not any(after["tuning"]["shapes"].values())  # they left with their models
    assert sizes[0] == sizes[1] > 0  # the quantized cache is not taken for a weight


def test_a_client_says_where_its_work_is(native_programs, make_model, stock, hooked):
    port = free_port()
    remote = ["--rpc", f"127.0.0.1:{port}", "--n-gpu-layers", "99", "--fit", "off"]
    with (
        working(stock, native_programs, port),
        serving(hooked, native_programs, make_model(), *remote) as server,
    ):
        server.complete()
        [client] = status_of(server.pid)["processes"]
    assert "a worker needs a `qtune run` of its own" in client["problems"][0]
    assert hooked.log.count(client["problems"][0]) == 1
