"""Builds a copy of the repository, installs and packages it, removes it, and uses what is left."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PRODUCTS = "32.0 64.0 96.0 128.0\n64.0 128.0 192.0 256.0\n"  # of docs/example


def run(*command, **variables):
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("QTUNE", "LD_"))}
    environment = clean | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def copy_repository(to):
    """What a clone will hold once the work tree is committed."""
    names = run("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (to / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, to / name)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A folder with the package, and with an installed tree that has been moved."""
    place = tmp_path_factory.mktemp("install")
    checkout = place / "checkout"
    build = checkout / "build"
    copy_repository(checkout)
    options = ["-G", "Ninja", "-C", os.environ["BUILD_OPTIONS"], "-DQTUNE_TESTS=OFF"]
    run("cmake", "-S", checkout, "-B", build, *options)
    run("cmake", "--build", build, CCACHE_BASEDIR=checkout)
    run("cmake", "--install", build, "--prefix", place / "first")
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", place)
    shutil.rmtree(checkout)
    (place / "first").rename(place / "my programs")
    run("dpkg-deb", "--extract", *place.glob("*.deb"), place / "root")
    return place


@pytest.fixture(scope="module", params=["my programs", "root/usr"], ids=["installed", "package"])
def prefix(request, place):
    return place / request.param


@pytest.fixture(scope="module")
def libraries(prefix):
    (library,) = prefix.rglob("libqtune.so")
    return library.parent


@pytest.fixture(scope="module")
def model(place):
    run(sys.executable, ROOT / "tests/tools/random_model.py", place / "m.gguf", "--format=Q4_K")
    return place / "m.gguf"


@pytest.fixture(scope="module")
def home(prefix, model, tmp_path_factory):
    """The variables of a user who has tuned the model."""
    home = {"HOME": tmp_path_factory.mktemp("home"), "XDG_DATA_HOME": ""}
    case = ["--batch=16", "--threads=1", "--budget=800"]
    summary = json.loads(run(prefix / "bin/qtune", "--model", model, *case, "--json", **home))
    assert summary["measured"] > 0
    assert Path(summary["database"]) == home["HOME"] / ".local/share/qtune/tuning.db"
    return home


def dynamic_section(path, tag):
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", path))


def test_files(prefix, libraries):
    for name in ("include/qtune.h", "share/man/man1/qtune.1", "share/doc/qtune/commands.md"):
        assert (prefix / name).is_file()
    completion = prefix / "share/bash-completion/completions/qtune"
    assert "_qtune" in run("bash", "-c", '. "$0"; complete -p qtune', completion)
    assert dynamic_section(libraries / "libqtune.so", "SONAME") == ["libqtune.so.0"]
    assert [path.name for path in (prefix / "include").iterdir()] == ["qtune.h"]


def test_package_names_its_dependencies(place):
    (package,) = place.glob("*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert {"libc6", "libhwloc15", "libjansson4", "libsqlite3-0"} <= set(depends.split())
    assert run("dpkg-deb", "--info", package, "shlibs").startswith("libqtune 0 qtune")


def test_tunes_and_runs(prefix, model, home, tmp_path):
    if not shutil.which("llama-bench"):
        pytest.skip("llama.cpp is not on PATH")
    link = tmp_path / "qtune"
    link.symlink_to(prefix / "bin/qtune")
    stats = tmp_path / "stats.json"
    bench = ["llama-bench", "-m", model, "-p", "16", "-n", "0", "-r", "1", "-t", "1"]
    # Forced, since the measurement may rightly leave so small a model to llama.cpp.
    run(
        link,
        "run",
        "--",
        *bench,
        **home,
        QTUNE_VARIANT="standard",
        QTUNE_STATS=stats,
        QTUNE_CHECK=4,
    )
    counts = json.loads(stats.read_text())
    assert counts["taken"] > 0
    assert counts["check"]["outputs"] > 0
    assert counts["check"]["failures"] == 0


def test_example_through_find_package(prefix, home, tmp_path):
    example = prefix / "share/doc/qtune/example"
    run("cmake", "-G", "Ninja", "-S", example, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    for name, is_shared in (("multiply", True), ("multiply_static", False)):
        assert run(tmp_path / name, **home) == PRODUCTS
        assert ("libqtune.so.0" in dynamic_section(tmp_path / name, "NEEDED")) == is_shared


@pytest.mark.parametrize("is_shared", [True, False])
def test_example_through_pkg_config(prefix, libraries, home, tmp_path, is_shared):
    query = ["pkg-config", "--cflags", "--libs", "qtune", *([] if is_shared else ["--static"])]
    flags = run(*query, PKG_CONFIG_PATH=libraries / "pkgconfig")
    flags = flags if is_shared else flags.replace("-lqtune", "-l:libqtune.a")
    program = tmp_path / "multiply"
    source = prefix / "share/doc/qtune/example/multiply.c"
    run(
        "cc", "-std=c99", "-pedantic-errors", "-pthread", source, "-o", program, *shlex.split(flags)
    )
    assert run(program, **home, LD_LIBRARY_PATH=libraries if is_shared else "") == PRODUCTS


def test_static_hook_through_find_package(prefix, tmp_path):
    """The target brings its --wrap flags. tests/hosts links a real ggml with pkg-config's."""
    (tmp_path / "main.c").write_text("""
        void ggml_backend_sched_free(void *);
        int main(int count, char **words) { if (count > 1) ggml_backend_sched_free(words); }""")
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.21)
        project(host C)
        find_package(qtune REQUIRED)
        add_executable(host main.c)
        target_link_libraries(host qtune::ggml)""")
    run("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert "__wrap_ggml_backend_sched_free" in run("nm", tmp_path / "host")
