"""`qtune pack`, and the hook's use of the files that it writes."""

import json
import os
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import gguf
import pytest
from launch import BUILD, PACKED, QTUNE, Launch
from random_model import Shape, write_model
from server import serving

FORMATS = ("Q4_K", "Q6_K", "Q8_0", "IQ2_XS")
SHAPE = replace(Shape(), experts=4, experts_used=2, tied=True)
WEIGHTS = 15
HEADER_BYTES, LAYOUT_AT = 2048, 184  # the second is within an entry


@pytest.fixture
def model(tmp_path):
    write_model(tmp_path / "model.gguf", SHAPE, FORMATS)
    return tmp_path / "model.gguf"


@pytest.fixture
def hooked(hooked):
    hooked.variables["QTUNE_VARIANT"] = PACKED
    return hooked


@pytest.fixture
def tool(hooked):
    """Runs the command with the hook's settings."""
    launch = Launch(hooked.folder, variables=hooked.variables)

    def run(*arguments, status=0, prefix=(), **variables):
        environment = launch.environment() | {"PATH": os.defpath} | variables
        result = subprocess.run(
            [*prefix, QTUNE, *arguments], env=environment, capture_output=True, text=True
        )
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture
def pack(tool):
    def run(model, *options):
        return Path(json.loads(tool("pack", "--json", "--model", model, *options).stdout)["path"])

    return run


@pytest.fixture
def logits(evaluate, hooked):
    def run(model, **variables):
        launch = replace(hooked, variables=hooked.variables | variables)
        [result] = evaluate(launch, model, prompt_tokens=3)
        launch.assert_took_products()
        return result["logits"]

    return run


def assert_shared(hooked, path):
    assert hooked.stats["packed_bytes"] == 0
    assert 0.95 * path.stat().st_size < hooked.stats["shared_pack_bytes"]
    assert f"{WEIGHTS} weights packed" in hooked.log and f"mapped from {path.parent}" in hooked.log
    assert hooked.log.count("qtune: ") == 1


def assert_refused(hooked, why):
    assert hooked.stats["packed_bytes"] > 0 == hooked.stats["shared_pack_bytes"]
    [line] = [line for line in hooked.log.splitlines() if "qtune: the pack file" in line]
    assert why in line


def flip(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def test_a_run_from_a_pack_file(model, hooked, tool, logits):
    expected = logits(model)
    assert not (hooked.folder / "cache").exists()  # nothing is written unasked
    made = tool("pack", "--model", model)
    [path] = (hooked.folder / "cache/qtune/packs").iterdir()
    assert str(path) in made.stdout and "%" in made.stderr
    assert logits(model, QTUNE_PACK_MB="0") == expected  # it needs no budget
    assert_shared(hooked, path)
    shown = json.loads(tool("show", "--json", "--model", model, QTUNE_PACK_MB="0").stdout)
    assert shown["pack_file"] == str(path)
    assert sum(plan["pack_bytes"] for plan in shown["plans"]) == hooked.stats["shared_pack_bytes"]
    assert logits(model, QTUNE_PACK_FILE="none") == expected
    assert hooked.stats["shared_pack_bytes"] == 0


def test_it_ships_with_the_database(model, hooked, pack, logits, tmp_path):
    """The other machine has its own copies, under other names, and may not write them."""
    path = pack(model, "--output", tmp_path / "out" / "any name")
    expected = logits(model)
    assert hooked.stats["shared_pack_bytes"] > 0  # through the link in the cache
    shipped = tmp_path / "shipped"
    shipped.mkdir()
    copy = Path(shutil.copy(path, shipped / "fleet.qpack"))
    other = shutil.copy(model, shipped / "renamed.gguf")
    path.unlink()
    copy.chmod(0o444)
    shipped.chmod(0o555)
    assert logits(other, QTUNE_DB=str(shipped / "fleet.db")) == expected
    assert_shared(hooked, copy)
    assert logits(other, QTUNE_PACK_FILE=str(copy)) == expected
    assert_shared(hooked, copy)
    shipped.chmod(0o755)


def test_a_bad_file_is_never_used(model, hooked, pack, logits):
    expected = logits(model)
    path = pack(model)
    good, size = path.read_bytes(), path.stat().st_size
    mishaps = [
        ("is cut off", lambda: os.truncate(path, size - 1)),
        ("is cut off", lambda: os.truncate(path, 0)),
        ("is damaged", lambda: flip(path, size - 1)),
        ("is damaged", lambda: flip(path, HEADER_BYTES + LAYOUT_AT)),
        ("another layout", lambda: flip(path, 17)),
        ("not trusted", lambda: path.chmod(0o664)),
        ("not trusted", lambda: path.chmod(0o646)),
    ]
    if os.geteuid() == 0:
        mishaps.append(("not trusted", lambda: os.chown(path, 12345, 0)))
    for why, spoil in mishaps:
        path.write_bytes(good)
        path.chmod(0o644)
        spoil()
        assert logits(model) == expected
        assert_refused(hooked, why)


def test_other_weights(model, hooked, pack, logits):
    """A fine-tune takes the model's place, and then a single bit changes under the same times."""
    pack(model)
    before, size = logits(model), model.stat().st_size
    write_model(model, SHAPE, FORMATS, seed=1)
    assert model.stat().st_size == size
    tuned = logits(model)
    assert_refused(hooked, "other weights")
    assert tuned != before

    path = pack(model)
    assert logits(model) == tuned
    assert_shared(hooked, path)
    [last] = [t for t in gguf.GGUFReader(model).tensors if t.name == "blk.1.ffn_down_exps.weight"]
    times = model.stat()
    flip(model, last.data_offset + last.n_bytes - 40)
    os.utime(model, ns=(times.st_atime_ns, times.st_mtime_ns))
    logits(model)
    assert_refused(hooked, "other weights")


def test_another_models_file_is_no_concern(model, make_model, hooked, pack, logits):
    pack(make_model(FORMATS, seed=5))
    logits(model)
    assert hooked.log.count("qtune: ") == 1


def test_a_running_server_outlives_its_file(programs, model, hooked, pack):
    path = pack(model)
    with serving(hooked, programs, model) as server:
        expected = server.complete()["completion_probabilities"]
        first = path.with_suffix(".first")
        os.link(path, first)
        assert pack(model) == path and not path.samefile(first)
        path.unlink()
        assert server.complete()["completion_probabilities"] == expected
        first.write_bytes(b"written in place")
        assert server.complete()["completion_probabilities"] == expected
    assert hooked.stats["shared_pack_bytes"] > 0 == hooked.stats["packed_bytes"]


@pytest.mark.parametrize("nameless", ["", "no"], ids=["nameless drafts", "named drafts"])
@pytest.mark.parametrize(
    ("mishap", "status", "message"),
    [
        ("kill", -signal.SIGKILL, ""),
        ("little", 1, "not enough free space"),
        ("full", 1, "No space left"),
    ],
)
def test_a_failed_write_loses_nothing(model, pack, tool, nameless, mishap, status, message):
    path = pack(model)
    before = path.stat()
    disk = {"LD_PRELOAD": str(BUILD / "tests/hosts/libfaulty_disk.so"), "NAMELESS": nameless}
    assert message in tool("pack", "--model", model, status=status, MISHAP=mishap, **disk).stderr
    assert path.stat() == before
    assert len(os.listdir(path.parent)) == (2 if mishap == "kill" and nameless else 1)
    tool("pack", "--model", model, MISHAP="", **disk)
    assert os.listdir(path.parent) == [path.name]


def test_a_limit_on_file_size(model, tool, hooked):
    limited = tool("pack", "--model", model, status=1, prefix=["prlimit", "--fsize=100000"])
    assert "too large" in limited.stderr
    assert not os.listdir(hooked.folder / "cache/qtune/packs")


def test_writers_at_once(model, hooked, pack):
    path = pack(model)
    alone = path.read_bytes()
    path.unlink()
    command = [QTUNE, "pack", "--model", model]
    writers = [subprocess.Popen(command, env=hooked.environment()) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert os.listdir(path.parent) == [path.name] and path.read_bytes() == alone


def test_listing_and_removing(model, make_model, tool, pack, tmp_path):
    def listed():
        files = json.loads(tool("pack", "--list", "--json").stdout)["files"]
        return {Path(file["path"]): file for file in files}

    assert not listed()
    other = make_model()
    paths = [pack(model), pack(other), pack(other, "--output", tmp_path / "linked.qpack")]
    assert listed().keys() == set(paths)
    assert listed()[paths[0]] == {
        "path": str(paths[0]),
        "bytes": paths[0].stat().st_size,
        "model": str(model),
        "weights": WEIGHTS,
        "flaw": None,
    }
    os.truncate(paths[1], 5)
    assert "is cut off" in tool("pack").stdout

    tool("pack", "--remove", "--model", other)
    assert listed().keys() == {paths[0]} and os.listdir(paths[0].parent) == [paths[0].name]
    assert str(paths[0]) in tool("pack", "--remove", paths[0]).stdout
    pack(model)
    tool("pack", "--remove", "--all")
    assert not os.listdir(paths[0].parent)


def test_other_files_are_safe(model, tool):
    contents = model.read_bytes()
    assert "no pack file" in tool("pack", "--model", model, "--output", model, status=1).stderr
    assert "no pack file" in tool("pack", "--remove", model, status=1).stderr
    assert model.read_bytes() == contents
    for wrong in ([model], ["--remove"], ["--all"], ["--output", "x"], ["--list", "--remove"]):
        tool("pack", *wrong, status=2)
    tool("pack", "--model", model.with_name("absent.gguf"), status=1)
