"""Recurrent layers and fused blocks in whole models."""

import json
from dataclasses import asdict

import pytest
from agreement import vectors_agree
from launch import QTUNE
from random_model import PRESETS

HYBRID = asdict(PRESETS["tiny-hybrid"])


def logits(evaluate, launch, model):
    [answer] = evaluate(launch, model)
    return answer["logits"]


def unchecked_operations(stats):
    operations = stats["operations"].items()
    return [name for name, counts in operations if counts["check"]["nodes"] != counts["taken"]]


def test_a_hybrid_gives_stocks_logits(make_model, evaluate, stock, hooked):
    model = make_model(["Q8_0"], **HYBRID)
    checked = logits(evaluate, hooked, model)
    assert vectors_agree(checked, logits(evaluate, stock, model))
    for name in ("delta_net", "convolution"):
        counts = hooked.stats["operations"][name]
        assert counts["taken"] >= 4 and counts["handed_off"] == 0
        assert counts["check"]["outputs"] > 0 and counts["check"]["failures"] == 0
    assert not unchecked_operations(hooked.stats)
    hooked.variables["QTUNE_CHECK"] = "0"  # now the states are updated in their cache
    assert logits(evaluate, hooked, model) == checked


@pytest.mark.parametrize("shape", [{}, {"experts": 4, "experts_used": 4}], ids=["dense", "experts"])
def test_checking_changes_no_bit_of_fused_blocks(make_model, evaluate, stock, hooked, shape):
    """Only under QTUNE_CHECK are the intermediates written. No close choice of experts can flip."""
    model = make_model(["Q4_0"], **shape)
    hooked.variables["QTUNE_PRECISION"] = "int8"
    checked = logits(evaluate, hooked, model)
    counts = hooked.stats["operations"]["block"]
    assert counts["check"]["outputs"] > 0 and counts["check"]["failures"] == 0
    assert counts["handed_off"] == 0 and not unchecked_operations(hooked.stats)
    hooked.variables["QTUNE_CHECK"] = "0"
    assert logits(evaluate, hooked, model) == checked
    assert vectors_agree(checked, logits(evaluate, stock, model))


def test_the_tuner_races_a_hybrids_layers(programs, make_model, stock):
    model = make_model(["Q4_0"], **HYBRID)
    ggml = next(f for f in (programs, programs.parent / "lib") if (f / "libggml-base.so").exists())
    options = ["--model", model, "--ggml", ggml, "--threads=1", "--json"]
    options += ["--operation=delta_net,convolution,block"]
    summary = json.loads(stock.run(QTUNE, *options, "--batch=1,40"))
    assert summary["missing"] == 0
    assert not any(part.get("failures") for part in summary["operations"].values())
    export = stock.run(QTUNE, "db", "export")
    for name in ("delta-chunked", "delta-recurrent", "convolution/", "block-separate", "/down"):
        assert name in export
    assert any("delta_net" in row and "handoff/host" in row for row in export.splitlines())
