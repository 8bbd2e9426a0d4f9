"""However llama.cpp loads a model, its weights are resident once."""

import json
import re
import resource
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from launch import BUILD, PACKED, QTUNE, Launch
from random_model import Shape, write_model
from server import serving

# About 75 MiB, of which the tied embeddings are a fifth.
SHAPE = Shape(3, 1024, 1024, 16, 2, 24000, experts=10, experts_used=2, tied=True)
PROMPT = [5, 6, 7]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("modes") / "model.gguf"
    write_model(path, SHAPE, ["Q4_K", "Q6_K"])
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def flags(programs):
    text = subprocess.check_output([programs / "llama-server", "--help"], text=True)
    if "--load-mode" in text:
        return {mode: ["--load-mode", mode] for mode in ("mmap", "none", "mlock", "mmap+mlock")}
    unmapped, locked = ["--no-mmap"], ["--mlock"]
    return {"mmap": [], "none": unmapped, "mlock": unmapped + locked, "mmap+mlock": locked}


def memory_of(server):
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(server.address)
        pid = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED)
    status = Path(f"/proc/{pid}/status").read_text()
    return {name: int(size) << 10 for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}


@pytest.fixture(scope="module")
def run(programs, model, flags):
    def answer_and_memory(launch, mode, *options):
        with serving(launch, programs, model, *flags[mode], *options) as server:
            answer = server.complete(PROMPT, n_predict=2)["completion_probabilities"]
            return answer, memory_of(server)

    return answer_and_memory


@pytest.fixture(scope="module")
def preloaded(tmp_path_factory):
    # QTUNE_CHECK would read the originals back in.
    variables = {"LD_PRELOAD": str(BUILD / "libqtune-ggml.so"), "QTUNE_CHECK": "0"}
    return Launch(
        tmp_path_factory.mktemp("hooked"), variables=variables | {"QTUNE_VARIANT": PACKED}
    )


@pytest.fixture(scope="module")
def stock_peak(run, tmp_path_factory):
    return run(Launch(tmp_path_factory.mktemp("stock")), "none", "--no-repack")[1]["VmHWM"]


@pytest.fixture(scope="module")
def expected(run, preloaded):
    checked = replace(preloaded, variables=preloaded.variables | {"QTUNE_CHECK": "4"})
    answer, _ = run(checked, "mmap")
    checked.assert_took_products()
    return answer


@pytest.fixture(scope="module")
def pack_file(model):
    path = model.with_suffix(".qpack")
    tool = Launch(model.parent, variables={"QTUNE_VARIANT": PACKED})
    tool.run(QTUNE, "pack", "--model", model, "--output", path)
    yield path
    path.unlink()


@pytest.mark.parametrize("shared", [False, True], ids=["private", "pack file"])
@pytest.mark.parametrize("mode", ["mmap", "none", "mlock", "mmap+mlock"])
def test_one_copy(run, model, preloaded, pack_file, stock_peak, expected, mode, shared):
    preloaded.variables["QTUNE_PACK_FILE"] = str(pack_file) if shared else "none"
    answer, memory = run(preloaded, mode)
    size = model.stat().st_size
    assert answer == expected
    assert preloaded.stats["shared_pack_bytes" if shared else "packed_bytes"] > size * 0.99
    assert memory["VmHWM"] < stock_peak + size / 4
    assert (memory["RssAnon"] < size / 2 + stock_peak - size) == shared
    # A lock moves from an original to its pack. Under a low limit the host's own lock fails.
    if "mlock" in mode and "failed to mlock" not in preloaded.log:
        assert size < memory["VmLck"] < size * 1.1
    else:
        assert memory["VmLck"] <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] * ("mlock" in mode)


@pytest.mark.parametrize("mebibytes", [0, 1, 2])
def test_ggml_repacks_what_the_budget_refuses(native_programs, make_model, hooked, mebibytes):
    """The packs take 1.4 MiB, and the server makes trial loads for --fit first."""
    # ggml repacks this format, but has no AMX kernel for it, which would keep it from qtune.
    model = make_model(["IQ4_NL"], layers=4, vocabulary=1024)
    hooked.variables |= {"QTUNE_PACK_MB": str(mebibytes), "QTUNE_VARIANT": ""}
    with serving(hooked, native_programs, model, "--fit", "on") as server:
        server.complete(PROMPT, n_predict=1)
    counts = re.search(r"(\d+) weights packed .* (\d+) native.* (\d+) left to ggml", hooked.log)
    packed, native, repacked = map(int, counts.groups())
    assert (packed > 0, native, repacked > 0) == (mebibytes > 0, 0, mebibytes < 2)
    assert (f"budget of {mebibytes} MiB (QTUNE_PACK_MB)" in hooked.log) == (mebibytes < 2)
    show = [QTUNE, "show", "--json", "--model", model]
    plans = json.loads(Launch(model.parent, variables=hooked.variables).run(*show))["plans"]
    assert packed == sum(plan["packed_matrices"] for plan in plans)


def test_show_gives_the_resident_total(make_model, tmp_path):
    def shown(name, **variables):
        launch = Launch(tmp_path, variables={"QTUNE_VARIANT": PACKED} | variables)
        model = make_model([name], tied=True)
        text = launch.run(QTUNE, "show", "--model", model)
        figures = json.loads(launch.run(QTUNE, "show", "--json", "--model", model))
        assert 0.9 * model.stat().st_size < figures["stock_resident_bytes"] < model.stat().st_size
        ratio = figures["resident_bytes"] / figures["stock_resident_bytes"]
        assert re.search(rf"^resident .* {ratio:.2f}x the .* of stock", text, re.M)
        return ratio

    assert 1.5 < shown("IQ2_XXS") < 1.7
    assert shown("IQ2_XXS", QTUNE_PACK_MB="0") == 1
