"""`qtune verify` as a user runs it. QTUNE_FAULTY is a qtune with a faulty variant."""

import json
import os
import re
import subprocess

import pytest

FAULTY_VARIANT = "rowdot/portable/1x4-native"


def verify(*arguments, program="QTUNE", **variables):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("QTUNE_")}
    return subprocess.run(
        [os.environ[program], "verify", *arguments],
        env=clean | variables,
        capture_output=True,
        text=True,
        check=False,
    )


def test_every_format_passes():
    run = verify("--json")
    assert run.returncode == 0, run.stdout + run.stderr
    report = json.loads(run.stdout)
    pairs = {(result["format"], result["variant"]) for result in report["results"]}
    assert report["checked"] == len(pairs) == len(report["results"])
    assert report["failed"] == 0
    assert {result["failure"] for result in report["results"]} == {None}
    assert len({name for name, variant in pairs if variant == FAULTY_VARIANT}) == 26


def test_formats_and_instruction_sets_can_be_chosen():
    run = verify("--format", "q4_k,IQ2_xs", QTUNE_ISA="portable")
    assert run.returncode == 0
    assert run.stdout == "12 of 12 pairs of variant and format match the reference, in 2 formats.\n"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("rounding", "wrong result: row"), ("nan", "nan"), ("crash", "Segmentation fault")],
)
def test_a_faulty_variant_is_named_and_the_others_still_pass(fault, cause):
    faulty = {"program": "QTUNE_FAULTY", "FAULT": fault, "QTUNE_ISA": "portable"}
    text = verify("--format", "Q4_K,Q8_0", **faulty)
    assert text.returncode == 1
    failure, total = text.stdout.splitlines()
    assert re.match(f"FAILED  Q4_K  {FAULTY_VARIANT}: .*{cause}", failure)
    assert total.startswith("11 of 12 pairs")

    run = verify("--format", "Q4_K,Q8_0", "--json", **faulty)
    assert run.returncode == 1
    report = json.loads(run.stdout)
    (failed,) = (result for result in report["results"] if result["failure"])
    assert (report["failed"], failed["format"], failed["variant"]) == (1, "Q4_K", FAULTY_VARIANT)


@pytest.mark.parametrize("arguments", [["--format", "Q9_9"], ["Q9_9"]])
def test_wrong_usage_is_named(arguments):
    run = verify(*arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert "Q9_9" in run.stderr


def test_an_unknown_instruction_set_verifies_nothing():
    run = verify(QTUNE_ISA="avx9")
    assert (run.returncode, run.stdout) == (1, "")
    assert "QTUNE_ISA" in run.stderr
