"""qtune validate with a real llama-server: it passes what is right, and nothing else."""

import json
import os
import shutil
import signal
import subprocess
import sys

import gpt2_model
import pytest
from random_encoder import write_encoder
from random_model import Shape, write_model

QUICK = ["--format", "q8_0", "--batch", "48", "--threads", "1"]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "tiny.gguf"
    write_model(path, Shape(), ["Q4_K", "Q8_0", "IQ3_S"])
    return path


@pytest.fixture(autouse=True)
def leaves_nothing_behind(monkeypatch, short_folder):
    monkeypatch.setenv("QTUNE_VARIANT", "standard")  # untuned, a CPU may hand every product off
    monkeypatch.setenv("TMPDIR", str(short_folder))
    yield
    assert not list(short_folder.iterdir())


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def validate(qtune, model, *flags, through=()):
    done = run(*through, qtune, "validate", "--model", model, "--json", *QUICK, *flags)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["passed"] else 1)
    assert result["passed"] == (not result["failures"])
    return result


def wrap_server(folder, statement):
    """A llama-server in `folder` that runs a Python statement before it becomes the real one."""
    real = shutil.which("llama-server")
    (folder / "llama-server").write_text(
        f"#!{sys.executable}\nimport os, sys\nfrom sys import argv\n{statement}\n"
        f"os.execv({real!r}, [{real!r}, *argv[1:]])\n"
    )
    (folder / "llama-server").chmod(0o755)
    return "--ggml", folder


@pytest.mark.parametrize("ranks", [False, True], ids=["embedder", "reranker"])
def test_a_model_that_generates_nothing(qtune, sabotaged_qtune, tmp_path, ranks):
    write_encoder(tmp_path / "bert.gguf", Shape(kv_heads=4), "Q8_0", ranks)
    result = validate(sabotaged_qtune if ranks else qtune, tmp_path / "bert.gguf")
    assert result["tokens"] is result["speed"]["hooked"]["generation"] is None
    assert all(run["finished"] for run in result["runs"].values())
    if ranks:
        assert result["embeddings"]["tier"] is None
        assert "the embeddings differ" in result["failures"][-1]
    else:
        assert result["passed"] and 0 < result["embeddings"]["drift"] < 0.05


def test_gpt2_passes(qtune):
    result = validate(qtune, gpt2_model.quantized("Q8_0"))
    assert result["failures"] == []
    assert result["verify"]["checked"] > 0
    assert result["runs"]["stock"]["stats"] is None
    assert result["runs"]["hooked"]["stats"]["taken"] >= 49 * (3 * 24 + 32)
    checked = result["runs"]["checked"]["stats"]
    assert checked["check"]["products"] == checked["taken"] > 0
    assert 0 < checked["check"]["worst"] <= 1
    assert result["tokens"]["tier"] in (1, 2, 3)
    assert 0 < result["tokens"]["drift"] < 0.3
    assert result["speed"]["prompt_tokens"] == 48
    for name in ("stock", "hooked"):
        assert min(result["speed"][name].values()) > 0


def test_a_mixture_of_experts_passes_whatever_llama_server_is_set_to(qtune, tmp_path, monkeypatch):
    write_model(tmp_path / "moe.gguf", Shape(experts=4, experts_used=2), ["Q4_0", "Q6_K"])
    monkeypatch.setenv("LLAMA_API_KEY", "of the production server")
    monkeypatch.setenv("LLAMA_ARG_EMBEDDINGS", "1")
    assert validate(qtune, tmp_path / "moe.gguf")["failures"] == []


def test_the_report_is_markdown_and_keeps_a_name_as_text(qtune, tiny, tmp_path):
    model = tmp_path / os.fsdecode(b"a `b` <i>|\n# c \xff.gguf")
    shutil.copy(tiny, model)
    done = run(qtune, "validate", "--model", model, *QUICK)
    assert done.returncode == 0, done.stdout
    lines = done.stdout.splitlines()
    assert [line for line in lines if line.startswith("#")] == [
        "# qtune validate: PASS", "## Kernels", "## Greedy tokens", "## Speed", "## Runs"
    ]  # fmt: skip
    assert r"- Model: `` a `b` <i>|\x0a# c \xff.gguf ``" in lines
    assert "- Formats: `IQ3_S`, `Q4_K`, `Q8_0`" in lines
    assert "- Variables: `QTUNE_VARIANT=standard`" in lines


def test_a_sabotaged_kernel_fails_both_the_outputs_and_the_tokens(sabotaged_qtune, tiny):
    result = validate(sabotaged_qtune, tiny)
    outputs, tokens = result["failures"]
    assert "sampled outputs are wrong" in outputs and "by standard/" in outputs
    assert "the tokens differ" in tokens
    assert result["tokens"]["tier"] is None
    assert result["tokens"]["drift"] > 2 * result["tokens"]["control_drift"] > 0


def test_a_hook_that_does_not_load_fails(qtune_with_hook, tiny):
    done = run(qtune_with_hook(b"no library"), "validate", "--model", tiny, *QUICK)
    assert done.returncode == 1
    assert done.stdout.startswith("# qtune validate: FAIL\n")
    assert "hooked run: the hook did not load" in done.stdout
    assert "Tier" not in done.stdout  # stock agrees with itself, which proves nothing


def test_a_hook_that_takes_nothing_fails(qtune, tiny, monkeypatch):
    monkeypatch.setenv("QTUNE_VARIANT", "handoff/host")
    result = validate(qtune, tiny)
    assert "hooked run: the hook left every product" in result["failures"][-1]
    assert result["tokens"] is None


def test_a_hook_in_the_stock_run_fails(qtune, tiny):
    result = validate(qtune, tiny, through=[qtune, "run", "--"])
    assert result["failures"][0].startswith("stock run: the hook was in it")
    assert result["tokens"] is None


def test_a_server_with_another_model_fails(qtune, tiny, tmp_path):
    other = shutil.copy(tiny, tmp_path)
    flags = wrap_server(tmp_path, f"argv[argv.index('--model') + 1] = {other!r}")
    assert validate(qtune, tiny, *flags)["failures"] == [
        "stock run: llama-server loaded another file than the model"
    ]


def test_an_answer_under_another_name_fails(qtune, tiny, tmp_path):
    flags = wrap_server(tmp_path, "argv[argv.index('--alias') + 1] = 'other'")
    assert "did not come from" in validate(qtune, tiny, *flags)["failures"][0]


def test_a_server_that_dies_under_the_hook_fails_with_its_last_words(qtune, tiny, tmp_path):
    dies = "print('last words', file=sys.stderr, flush=True); os.kill(os.getpid(), 9)"
    flags = wrap_server(tmp_path, f"if 'qtune' in os.environ.get('LD_PRELOAD', ''): {dies}")
    result = validate(qtune, tiny, *flags)
    assert result["failures"][-1] == "hooked run: llama-server died of a signal: Killed"
    assert result["runs"]["hooked"]["log"] == ["last words"]


def test_a_model_that_llama_cpp_refuses_fails_with_the_cause(qtune, tiny, tmp_path):
    model = tmp_path / "unknown.gguf"
    model.write_bytes(tiny.read_bytes().replace(b"llama", b"llamo"))
    result = validate(qtune, model)
    assert result["failures"] == ["stock run: llama-server exited with status 1"]
    assert "llamo" in "".join(result["runs"]["stock"]["log"])


def test_a_signal_takes_the_server_and_its_folder_along(qtune, tiny, tmp_path):
    fifo = tmp_path / "alive"
    os.mkfifo(fifo)
    flags = wrap_server(tmp_path, f"import signal; held = open({str(fifo)!r}, 'w'); signal.pause()")
    gate = subprocess.Popen([qtune, "validate", "--model", tiny, *QUICK, *flags])
    with fifo.open() as held_by_server:
        gate.terminate()
        assert held_by_server.read() == ""  # returns when the server is gone
    assert gate.wait() == -signal.SIGTERM


@pytest.mark.parametrize(
    ("flags", "variables", "status", "message"),
    [
        ([], {}, 2, "one --model"),
        (["--model", "TINY", "--model", "TINY"], {}, 2, "one --model"),
        (["--model", "TINY", "--threads", "1,2"], {}, 2, "one number"),
        (["--model", "TINY"], {"QTUNE_ISA": "z80"}, 1, "QTUNE_ISA=z80"),
        (["--model", "absent.gguf"], {}, 1, "absent.gguf"),
        (["--model", __file__], {}, 1, "GGUF"),
        (["--model", "TINY"], {"PATH": ""}, 1, "no llama-server is on PATH"),
        (["--model", "TINY", "--ggml", "absent"], {}, 1, "absent: no llama-server"),
    ],
)
def test_bad_input_gets_one_line(qtune, tiny, monkeypatch, flags, variables, status, message):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    done = run(qtune, "validate", *(tiny if flag == "TINY" else flag for flag in flags))
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr and done.stderr.count("\n") == 1
