"""The command with real workers, kernels and ggml. Nothing here depends on what the times are."""

import os
import pty
import re
import signal
from pathlib import Path

import pytest
from random_model import Shape, write_model

SQUARE = Shape(layers=1, feed_forward=256, kv_heads=4, vocabulary=256)
PORTABLE = {"QTUNE_ISA": "portable"}
GEMV = "gemv/portable/16x4-packed"
# A race ends by itself long before this.
AMPLE = "--budget=800"
SMALL = ["--format=q4_k", "--shape=64x256", "--threads=1"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gguf"
    write_model(path, SQUARE, ["Q4_K"])
    return path


def test_every_candidate_is_checked_and_timed(qtune, model, ggml):
    result = qtune.json("--model", model, ggml, "--threads=2", "--batch=4", AMPLE)
    assert result["failures"] == [] and result["ggml"]["features"]
    timed = qtune.distinct("variant", "seconds > 0 AND samples > 0")
    assert {"handoff/vecdot", "handoff/host"} < timed
    assert result["formats"][0]["generation"]["variant"] in timed
    # An unoptimized build marks its races, and keeps its limits to itself.
    optimized = qtune.json("info")["optimized"]
    assert qtune.distinct("optimized") == {optimized}
    assert len(qtune.sql("SELECT * FROM machine_limit WHERE value > 0")) == 3 * optimized


def test_experts_run_in_ggml_and_in_qtune(qtune, tmp_path, ggml):
    path = tmp_path / "experts.gguf"
    write_model(path, Shape(1, 256, 256, experts=4, experts_used=2), ["Q4_0"] * 5 + ["Q8_0"] * 3)
    arguments = ["--model", path, ggml, "--format=q8_0", "--threads=1", "--batch=40", AMPLE]
    assert qtune.json(*arguments, **PORTABLE)["failures"] == []
    assert len(qtune.distinct("variant", "experts AND seconds > 0")) == 4


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("FAULT_WRONG", "wrong result: row 255"),
        ("FAULT_LAZY", "wrong result"),
        ("FAULT_CRASH", "crashed: Segmentation fault"),
        ("FAULT_LATE", "crashed: Segmentation fault"),
    ],
)
def test_a_faulty_variant_is_recorded_and_never_dispatched(faulty, model, fault, cause):
    victim = "standard/portable/16x4-packed"
    arguments = ["--model", model, "--format=q4_k", "--threads=2", "--batch=33,34", AMPLE]
    result = faulty.json(*arguments, **{fault: victim}, **PORTABLE)
    [failure] = result["failures"]
    assert failure["variant"] == victim and failure["failure"].startswith(cause)
    assert faulty.err.count(f"{victim} failed") == 1
    assert faulty.distinct("n", "seconds > 0") == {33, 34}
    assert faulty.distinct("seconds", f"variant = '{victim}'") == {0}

    plans = faulty.json("show", "--model", model, QTUNE_VARIANT=victim, **PORTABLE)["plans"]
    assert victim not in {span["variant"] for plan in plans for span in plan["ranges"]}
    faulty.sql("UPDATE race SET busy = 0")  # a doubtful race would be repeated
    faulty.sql("UPDATE time SET second_seconds = seconds")
    assert faulty.json(*arguments, **PORTABLE)["measured"] == 0


def test_force_gives_a_failed_variant_another_chance(faulty):
    arguments = ["--all", *SMALL, "--batch=1", AMPLE]
    assert faulty.json(*arguments, FAULT_CRASH=GEMV, **PORTABLE)["failures"]
    assert faulty.json(*arguments, "--batch=2", "--force", **PORTABLE)["failures"] == []
    assert faulty.json("info")["database"]["failed_rows"] == 0


def test_tuning_fails_when_every_case_is_too_large(qtune):
    qtune.run("--all", "--format=q4_k", "--shape=64x65536", "--batch=4096", status=1)
    assert "every case is too large" in qtune.err and qtune.out == ""


def test_one_batch_size_gets_one_column_of_winners(qtune):
    table = qtune.run("--all", *SMALL, "--batch=1", AMPLE, **PORTABLE).splitlines()
    assert table[0].split() == ["format", "held", "n=1", "gain"]


def test_bench_fails_on_a_wrong_variant(faulty):
    arguments = ["bench", *SMALL, "--batch=1"]
    faulty.run(*arguments, status=1, FAULT_WRONG=GEMV, QTUNE_VARIANT=GEMV)
    assert f"{GEMV}: wrong result" in faulty.err


def test_bench_runs_beside_a_real_ggml(qtune, ggml):
    result = qtune.json("bench", ggml, *SMALL, "--batch=1", QTUNE_VARIANT="gemv")
    [case] = result["cases"]
    assert case["variant"].startswith("gemv/") and result["peers"][0]["features"]
    assert case["over_best_peer"] == pytest.approx(case["gops"] / case["peers"][0]["gops"])
    assert case["peak_share"] > 0 and case["read_share"] > 0


def test_weights_that_are_not_finite_blame_the_file(qtune, model, tmp_path):
    damaged = tmp_path / "damaged.gguf"
    data = model.read_bytes()
    damaged.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))
    qtune.run("--model", damaged, "--threads=1", "--batch=1", AMPLE, status=1)
    assert re.search(r"damaged.gguf: .* not finite", qtune.err)
    assert qtune.distinct("variant") == set()


def test_a_signal_ends_tuning_and_its_workers(qtune, ggml):
    process = qtune.start("--all", ggml, "--threads=1", "--budget=3600")
    # Notes that depend on the times, such as a faster parameter, may come before the progress.
    assert any("left: " in line for line in process.stderr)
    workers = qtune.workers_of(process)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1]
    assert process.returncode == -signal.SIGINT
    assert workers and not any(Path(f"/proc/{pid}").exists() for pid in workers)


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(simulated):
    arguments = ["--all", "--format=q4_k,q8_0", "--shape=64x256", "--batch=1,2", "--force"]
    simulated.run(*arguments)
    steps = re.findall(r"^qtune: +\d+%, \d+:\d\d left: (\w+) 64x256$", simulated.err, re.MULTILINE)
    assert (
        set(steps) == {"Q4_K", "Q8_0"}
        and len(steps) <= 5
        and not re.search("[\r\x1b]", simulated.err)
    )

    reader, terminal = pty.openpty()
    process = simulated.start(*arguments, "--threads=1", stderr=terminal, TERM="xterm")
    assert "Run next" in process.communicate()[0]
    os.write(terminal, b"end")
    shown = ""
    while not shown.endswith("end"):
        shown += os.read(reader, 4096).decode()
    shares = [int(s) for s in re.findall(r"\r\[[#-]{20}\] +(\d+)%  \d+:\d\d left  Q", shown)]
    assert len(shares) == 4 and shares == sorted(shares) and shares[-1] > 50
    assert shown.endswith("\r\x1b[Kend")


@pytest.mark.parametrize("command", [[], ["bench"]])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing.gguf", "No such file"),
        ("folder", "folder|directory"),
        ("loop.gguf", "symbolic links"),
        ("notes.txt", "not a GGUF"),
        ("cut.gguf", "cut off"),
    ],
)
def test_a_bad_model_gets_one_line(qtune, model, command, name, cause):
    (qtune.folder / "folder").mkdir()
    (qtune.folder / "loop.gguf").symlink_to("loop.gguf")
    (qtune.folder / "notes.txt").write_text("Remember to download the model.\n")
    (qtune.folder / "cut.gguf").write_bytes(model.read_bytes()[:-5000])
    assert qtune.run(*command, "--model", name, status=1) == ""
    assert re.fullmatch(f"qtune: {name}: .*({cause}).*\n", qtune.err)
    assert not qtune.database.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "--model FILE or --all"),
        ("--all --model=a", "--model FILE or --all"),
        ("--model=a --shape=1x32", "do not go together"),
        ("--all --format=q9_9", "'q9_9' is not one of"),
        ("--all --format=q4_k --shape=64x96", "no format fits"),
        ("--all --shape=64", "MxK"),
        ("--all --batch=0", "--batch: '0'"),
        ("--all --threads=2,,4", "--threads: ''"),
        ("--all --budget=nan", "--budget: 'nan'"),
        ("--all --budget", "needs a value"),
        ("--all --ggml=a --ggml=b", "twice"),
        ("--al1", "unknown flag '--al1'"),
        ("tuna", "unknown command 'tuna'"),
        ("--force bench", "bench does not take --force"),
        ("info extra", "unexpected argument 'extra'"),
    ],
)
def test_wrong_usage_ends_with_2(qtune, arguments, words):
    assert qtune.run(*arguments.split(), status=2) == ""
    assert words in qtune.err and not qtune.database.exists()


@pytest.mark.parametrize("command", ["--all", "bench", "info"])
def test_a_bad_setting_ggml_or_database_ends_with_1(qtune, command):
    qtune.run(command, status=1, QTUNE_ISA="avx9")
    assert "QTUNE_ISA" in qtune.err
    qtune.run(command, "--ggml=.", status=1)
    assert "holds no libggml" in qtune.err
    (qtune.folder / "libggml.so").write_text("not a library")
    qtune.run(command, "--ggml=.", status=1)
    assert "cannot load ggml" in qtune.err
    (qtune.folder / "notes").write_text("Not a database. " * 20)
    qtune.run(command, "--db=notes", status=1)
    assert "notes: " in qtune.err and "using built-in defaults" not in qtune.err
    assert (qtune.folder / "notes").read_text() == "Not a database. " * 20


def test_info_describes_the_machine(qtune):
    info = qtune.json("info")
    assert info["ggml"] is None and info["database"]["rows"] == 0
    assert info["machine"]["cpus"] == len(os.sched_getaffinity(0))
    assert all(count["threads"] <= info["machine"]["cpus"] for count in info["thread_counts"])
    text = qtune.run("info")
    assert info["machine"]["key"] in text and "no llama.cpp is on PATH" in text
    assert all(variant["name"] in text for variant in info["variants"])

    plain = qtune.json("info", QTUNE_PACK_MB=3, **PORTABLE)
    assert plain["machine"]["key"] == info["machine"]["key"]
    assert plain["pack_budget_bytes"] == 3 << 20
    assert {variant["name"].split("/")[1] for variant in plain["variants"]} == {"portable"}


def test_the_ggml_is_that_of_the_llama_cpp_on_path(qtune, ggml):
    programs = Path(ggml.split("=", 1)[1]).parent / "bin"
    found = qtune.json("info", PATH=f"{programs}:{os.environ['PATH']}")["ggml"]
    assert found == qtune.json("info", ggml)["ggml"] and found["name"].startswith("ggml")
