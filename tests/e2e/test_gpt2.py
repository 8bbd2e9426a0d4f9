"""The main job on real weights: tune GPT-2, then run stock llama.cpp programs on qtune's kernels.

Rounding alone moves the perplexity of so short a text by about 2%, so these tests bound the KL
divergence from stock by that of a second stock run. tests/tools/long_perplexity.py holds
perplexity itself to 0.5%, on a text long enough for that.
"""

import json
import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import gpt2_model
import pytest

TEXT = Path(gpt2_model.__file__).with_name("perplexity.txt")
CONTEXT, CHUNKS, LAYERS = 128, 2, 12
WITHOUT_BLAS = 16  # tokens per micro-batch: BLAS takes 32 and more, and does not round activations
KL_FACTOR = 2  # over the control's


def run(*command, **variables):
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout + done.stderr


def perplexity(model, logits, micro_batch, threads):
    return ["llama-perplexity", "-m", model, "-c", CONTEXT, "-b", CONTEXT, "-ub", micro_batch,
            "-t", threads, "--no-warmup", "--kl-divergence-base", logits]  # fmt: skip


def divergence(*command, **variables):
    """The median over tokens. A few tokens rule the mean, which is too noisy to bound tightly."""
    output = run(*command, "--kl-divergence", **variables)
    return float(re.search(r"Median +KLD: +(\S+)", output)[1])


@dataclass
class Case:
    model: Path
    database: Path
    stock_logits: Path
    bound: float


@pytest.fixture(scope="module", params=["Q4_K_M", "IQ3_M", "Q8_0"])
def case(request, qtune, tmp_path_factory):
    model, folder = gpt2_model.quantized(request.param), tmp_path_factory.mktemp(request.param)
    database, logits = folder / "tuning.db", folder / "stock.kld"
    run(qtune, "--model", model, "--db", database, "--threads", 2, "--batch", f"1,{WITHOUT_BLAS}")
    stock = perplexity(model, logits, WITHOUT_BLAS, 2)
    run(*stock, "-f", TEXT, "--chunks", CHUNKS, "--flash-attn", "on")
    control = divergence(*stock, "--flash-attn", "off")
    assert control > 1e-4, "a control without drift certifies nothing"
    return Case(model, database, logits, KL_FACTOR * control)


def test_as_tuned_it_strays_no_further_than_rounding_does(case, qtune, tmp_path):
    command = perplexity(case.model, case.stock_logits, WITHOUT_BLAS, 2)
    found = divergence(qtune, "run", "--db", case.database, "--", *command,
                       QTUNE_STATS=tmp_path / "stats.json", QTUNE_CHECK=8)  # fmt: skip
    stats = json.loads((tmp_path / "stats.json").read_text())
    print(f"KL divergence {found}, bound {case.bound}, {stats}")
    assert found <= case.bound
    assert stats["check"]["failures"] == 0
    # Who wins is up to the measurements, but every product must have come before the hook.
    assert set(stats["handoffs"]) <= {"handoff/host", "handoff/vecdot"}
    assert (
        stats["taken"] + stats["handed_off"] >= 4 * (LAYERS - 1) * CHUNKS * CONTEXT // WITHOUT_BLAS
    )


def test_standard_takes_every_product_and_strays_no_further(case, qtune, tmp_path):
    command = perplexity(case.model, case.stock_logits, CONTEXT, 2)
    found = divergence(qtune, "run", "--db", case.database, "--", *command,
                       QTUNE_STATS=tmp_path / "stats.json", QTUNE_VARIANT="standard")  # fmt: skip
    stats = json.loads((tmp_path / "stats.json").read_text())
    print(f"KL divergence {found}, bound {case.bound}, {stats}")
    assert found <= case.bound
    assert (stats["taken"], stats["handed_off"]) == ((4 * LAYERS + 1) * CHUNKS, 0)
    assert all(name.startswith("standard/") for name in stats["variants"])


def test_a_sabotaged_kernel_breaks_the_bound(case, sabotaged_qtune):
    command = perplexity(case.model, case.stock_logits, CONTEXT, 2)
    assert divergence(sabotaged_qtune, "run", "--", *command, QTUNE_VARIANT="standard") > case.bound


def test_in_place_of_blas_it_is_as_precise_unless_asked(qtune, tmp_path):
    """GPT-2 has outliers among its activations, which int8 blocks handle badly."""
    if "BLAS" not in run(qtune, "info", QTUNE_DB=""):
        pytest.skip("this llama.cpp has no BLAS backend")
    command = perplexity(gpt2_model.quantized("Q4_K_M"), tmp_path / "blas.kld", CONTEXT, 2)
    run(*command, "-f", TEXT, "--chunks", CHUNKS)
    stats = tmp_path / "stats.json"
    by_default = divergence(qtune, "run", "--", *command, QTUNE_STATS=stats)
    assert all(name.startswith("precise/") for name in json.loads(stats.read_text())["variants"])
    assert json.loads(stats.read_text())["taken"] == (4 * LAYERS + 1) * CHUNKS
    as_int8 = divergence(qtune, "run", "--", *command, QTUNE_PRECISION="int8")
    assert by_default < 1e-4 and as_int8 > 1e-2


def ask(socket, path, *arguments):
    command = ["curl", "-qsf", "--noproxy", "*", "--unix-socket", socket, *arguments]
    done = subprocess.run([*command, f"http://localhost{path}"], capture_output=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def test_llama_server_answers(case, qtune, short_folder):
    socket, stats, log = (short_folder / name for name in ("s.sock", "stats.json", "log"))
    request = {"prompt": "one, two, three, four, five, six,", "n_predict": 3, "temperature": 0}
    with log.open("w") as errors:
        server = subprocess.Popen(
            [qtune, "run", "--db", case.database, "--", "llama-server", "-m", case.model,
             "--host", socket, "-c", "256", "-t", "2"],
            env=os.environ | {"QTUNE_STATS": str(stats)}, stderr=errors)  # fmt: skip
    try:
        while not ask(socket, "/health"):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        answer = ask(socket, "/completion", "--data", json.dumps(request))
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    finally:
        server.kill()
    assert answer["content"] == " seven, eight"
    counts = json.loads(stats.read_text())
    assert counts["taken"] + counts["handed_off"] >= (4 * LAYERS + 1) * request["n_predict"]
    assert str(case.database) in log.read_text()
