"""The command and the hook, built on the model of a machine with AMX."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from launch import Launch
from random_model import Shape, write_model

FOLDER = Path(os.environ["QTUNE_TEST_BUILD"]) / "tests/amx"


def qtune(folder, *arguments, status=0, **variables):
    done = subprocess.run(
        [FOLDER / "modelled_qtune", *arguments],
        env={"XDG_DATA_HOME": str(folder), "PATH": "/nowhere"} | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("variables", "reason"),
    [
        ({"AMX_MODEL": "no-xcr0"}, "XCR0"),
        ({"AMX_MODEL": "sandbox"}, "arch_prctl does not offer"),
        ({"AMX_MODEL": "refusing"}, "Linux refuses"),
        ({"AMX_MODEL": "wrong"}, "self-check"),
        ({"QTUNE_ISA": "avx512vnni"}, "QTUNE_ISA"),
    ],
)
def test_info_says_why_amx_is_not_used(tmp_path, variables, reason):
    obstacle = json.loads(qtune(tmp_path, "info", "--json", **variables))["machine"]["amx_obstacle"]
    assert reason in obstacle
    assert f"AMX         not used: {obstacle}\n" in qtune(tmp_path, "info", **variables)


def test_info_mentions_amx_only_where_the_cpu_has_it(tmp_path):
    assert "passed its self-check" in qtune(tmp_path, "info")
    assert "amx" not in qtune(tmp_path, "info", AMX_MODEL="absent").lower().replace(
        str(tmp_path).lower(), ""
    )


def test_verify_names_wrong_tiles_and_leaves_refused_ones_out(tmp_path):
    command = ["verify", "--json", "--operation=matmul", "--format=Q8_0"]
    results = json.loads(qtune(tmp_path, *command, status=1, AMX_MODEL="wrong"))["results"]
    assert all(bool(result["failure"]) == ("/amx/" in result["variant"]) for result in results)
    assert "/amx/" not in qtune(tmp_path, *command, AMX_MODEL="refusing")


def test_tuning_again_keeps_the_rows_and_adds_amx(tmp_path):
    def tune(batches, **variables):
        cases = ["--format=Q4_K", "--shape=32x256", f"--batch={batches}", "--threads=1"]
        qtune(tmp_path, "--all", *cases, "--db", tmp_path / "tuning.db", **variables)
        with closing(sqlite3.connect(tmp_path / "tuning.db")) as db:
            return set(
                db.execute("SELECT machine, candidate, dimensions FROM race JOIN time ON race = id")
            )

    # The second race of 32 columns may replace the first, as it has all of its candidates.
    before, after = tune("1,32", AMX_MODEL="absent"), tune("32")
    assert before
    assert before < after
    assert len({machine for machine, _, _ in after}) == 1
    assert not any("/amx/" in candidate for _, candidate, _ in before)
    assert any("/amx/" in candidate for _, candidate, _ in after)


@pytest.mark.parametrize(
    ("variables", "line"),
    [
        ({"QTUNE_ISA": "amx"}, None),
        ({"QTUNE_LOG": "2"}, "has not asked Linux"),
        ({"QTUNE_ISA": "amx", "AMX_MODEL": "wrong"}, "wrong result"),
    ],
)
def test_llama_cpp_runs_on_amx_or_is_told_why_not(tmp_path, variables, line):
    model = tmp_path / "model.gguf"
    write_model(model, Shape(), ["Q4_K", "Q4_0"], 0)
    # Without int8, prompts keep the precision of this host's BLAS.
    own = {"LD_PRELOAD": str(FOLDER / "libqtune-ggml.so"), "QTUNE_PRECISION": "int8"}
    hooked = Launch(tmp_path, variables=own | variables)
    client = Path(__file__).parent.parent / "hosts/llama_client.py"
    library = Path(os.environ["QTUNE_TEST_GGML_DIR"]) / "libllama.so"
    hooked.run(sys.executable, client, library, "40", model)
    hooked.assert_took_products()
    assert any("/amx/" in name for name in hooked.stats["variants"]) == (line is None)
    told = [text for text in hooked.log.splitlines() if "AMX is not used" in text]
    assert [line in text for text in told] == ([True] if line else [])
