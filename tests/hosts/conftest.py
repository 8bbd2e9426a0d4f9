"""The hosts, the models, and the two ways to start a program."""

import json
import os
import platform
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import smollm2_model
from launch import QTUNE, Launch
from random_model import Shape, write_model

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qtune"
MIXED = ("Q4_K", "Q6_K", "Q4_0", "Q8_0", "IQ2_XS", "IQ4_NL")
CONDA_HOSTS = {
    "older_programs": "llama-b6441",
    "blas_library": "llama-b9222",
    "ollama": "ollama-0.24.0",
    "whisper_programs": "whisper.cpp-1.8.3",
}


def pytest_collection_modifyitems(config, items):
    """conda-forge's hosts are required on x86-64 alone. Elsewhere they are tested if present."""
    if platform.machine() == "x86_64":
        return
    absent = {name for name, folder in CONDA_HOSTS.items() if not (CACHE / folder).is_dir()}
    config.hook.pytest_deselected(items=[item for item in items if absent & {*item.fixturenames}])
    items[:] = [item for item in items if not absent & {*item.fixturenames}]


def installed(name):
    folder = CACHE / name
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}; ./bootstrap test installs it")
    return folder


@pytest.fixture(scope="session")
def programs(request):
    """The folder of the llama.cpp on PATH, or with QTUNE_TEST_NATIVE of the one built here."""
    if os.environ.get("QTUNE_TEST_NATIVE"):
        return request.getfixturevalue("native_programs")
    server = shutil.which("llama-server")
    if not server:
        pytest.skip("no llama-server is on PATH")
    return Path(server).resolve().parent


@pytest.fixture(scope="session")
def native_programs():
    return installed("llama-native").resolve() / "build" / "bin"


@pytest.fixture(scope="session")
def older_programs():
    return installed(CONDA_HOSTS["older_programs"]) / "bin"


@pytest.fixture(scope="session")
def blas_library():
    return installed(CONDA_HOSTS["blas_library"]) / "lib" / "libllama.so"


@pytest.fixture(scope="session")
def ollama():
    return installed(CONDA_HOSTS["ollama"]) / "bin" / "ollama"


@pytest.fixture(scope="session")
def whisper_programs():
    return installed(CONDA_HOSTS["whisper_programs"]) / "bin"


@pytest.fixture(scope="session")
def real_model():
    return smollm2_model.model("135M", "Q4_K_M")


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

    def run(launch, *models, prompt_tokens=40, library=library):
        client = Path(__file__).with_name("llama_client.py")
        output = launch.run(sys.executable, client, library, str(prompt_tokens), *models)
        return [json.loads(line) for line in output.splitlines()]

    return run
