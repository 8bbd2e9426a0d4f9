"""The hosts, the models, and the two ways to start a program."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from launch import QTUNE, Launch
from random_model import Shape, write_model

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qtune"
MIXED = ("Q4_K", "Q6_K", "Q4_0", "Q8_0", "IQ2_XS", "IQ4_NL")


@pytest.fixture(scope="session")
def programs():
    """The folder of the llama.cpp on PATH."""
    server = shutil.which("llama-server")
    if not server:
        pytest.skip("no llama-server is on PATH")
    return Path(server).resolve().parent


@pytest.fixture(scope="session")
def older_programs():
    folder = CACHE / "llama-b6441" / "bin"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}; ./bootstrap test installs it")
    return folder


@pytest.fixture(scope="session")
def library(request):
    """QTUNE_TEST_LIBLLAMA, or else the libllama of the programs on PATH."""
    if named := os.environ.get("QTUNE_TEST_LIBLLAMA"):
        return Path(named)
    folder = request.getfixturevalue("programs")
    beside = folder / "libllama.so"
    return beside if beside.exists() else folder.parent / "lib" / "libllama.so"


@pytest.fixture
def make_model(tmp_path):
    made = []

    def make(formats=MIXED, seed=0, **shape):
        made.append(tmp_path / f"model{len(made)}.gguf")
        write_model(made[-1], replace(Shape(), **shape), formats, seed)
        return made[-1]

    yield make
    for path in made:
        path.unlink()


@pytest.fixture
def stock(tmp_path_factory):
    launch = Launch(tmp_path_factory.mktemp("stock"))
    yield launch
    assert not launch.engaged


@pytest.fixture
def hooked(tmp_path_factory):
    return Launch(tmp_path_factory.mktemp("hooked"), [QTUNE, "run", "--"])


@pytest.fixture
def evaluate(library):
    """Runs llama_client.py, and returns what it says of each model."""

    def run(launch, *models, prompt_tokens=40):
        client = Path(__file__).with_name("llama_client.py")
        output = launch.run(sys.executable, client, library, str(prompt_tokens), *models)
        return [json.loads(line) for line in output.splitlines()]

    return run
