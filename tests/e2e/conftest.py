import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "tools"))

QTUNE = Path(os.environ["QT_TEST_QTUNE"])
PROGRAMS = ("llama-server", "llama-perplexity", "llama-quantize", "llama-imatrix", "curl")


def pytest_collection_modifyitems(config, items):
    """A llama.cpp with BLAS is required on x86-64 alone. Elsewhere it is tested if present."""
    if platform.machine() == "x86_64" or b"BLAS" in subprocess.check_output([QTUNE, "info"]):
        return
    config.hook.pytest_deselected(items=[item for item in items if "blas" in item.name])
    items[:] = [item for item in items if "blas" not in item.name]


@pytest.fixture(scope="session", autouse=True)
def surroundings(tmp_path_factory):
    """llama.cpp on PATH, and none of the user's settings or measurements."""
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("QTUNE_", "LLAMA_ARG_")):
                patch.delenv(name)
        patch.setenv("QTUNE_DB", str(tmp_path_factory.mktemp("untuned") / "none.db"))
        # Other tests share the cores, and threads that spin would starve each other.
        patch.setenv("OMP_WAIT_POLICY", "passive")
        yield


@pytest.fixture(scope="session")
def qtune():
    return QTUNE


@pytest.fixture
def qtune_with_hook(tmp_path):
    """Makes a copy of qtune that finds these bytes as its hook."""

    def install(hook):
        (tmp_path / "libqtune-ggml.so").write_bytes(hook)
        return Path(shutil.copy(QTUNE, tmp_path))

    return install


@pytest.fixture
def sabotaged_qtune(qtune_with_hook):
    return qtune_with_hook(Path(os.environ["QT_TEST_SABOTAGED_HOOK"]).read_bytes())


@pytest.fixture
def short_folder():
    """A folder whose path leaves room for a socket's name."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)
