"""Other ways in which llama.cpp and ggml are used and built."""

import sqlite3
from contextlib import closing

import gguf
import numpy as np
import pytest
from agreement import vectors_agree
from launch import PACKED, QTUNE, Launch
from server import PROMPT


def test_ctypes_and_the_default_choices(evaluate, make_model, stock, hooked):
    model = make_model()
    [ours], [theirs] = evaluate(hooked, model), evaluate(stock, model)
    hooked.assert_took_products()
    assert vectors_agree(ours["logits"], theirs["logits"])
    assert hooked.log.count("qtune: ") == 1


def test_with_everything_handed_off_the_bits_are_stock(evaluate, make_model, stock, hooked):
    model = make_model(experts=4, experts_used=2)
    hooked.variables["QTUNE_VARIANT"] = "handoff/host"
    [ours], [theirs] = evaluate(hooked, model), evaluate(stock, model)
    assert hooked.stats["taken"] == 0
    assert hooked.stats["handed_off"] == 3 * 15
    assert ours["logits"] == theirs["logits"]


def test_imatrix(programs, make_model, stock, hooked, tmp_path):
    """It collects statistics from the graph's products, so it must find them all."""
    model, text = make_model(experts=4, experts_used=4), tmp_path / "text"
    text.write_text(PROMPT * 4)
    hooked.variables["QTUNE_VARIANT"] = PACKED
    matrices = []
    for launch in (hooked, stock):
        output = launch.folder / "imatrix.gguf"
        options = ["--ctx-size", "64", "--threads", "2", "--output", output]
        launch.run(programs / "llama-imatrix", "--model", model, "--file", text, *options)
        matrices.append({tensor.name: tensor.data for tensor in gguf.GGUFReader(output).tensors})
    hooked.assert_took_products()
    assert "eval_callback" not in hooked.stats["handoffs"]
    assert "weights packed" in hooked.log and "beside their originals" not in hooked.log

    ours, theirs = matrices
    assert ours.keys() == theirs.keys()
    assert {"blk.0.attn_q.weight.in_sum2", "blk.1.ffn_up_exps.weight.in_sum2"} <= ours.keys()
    for name in ours:  # a newer one writes NaN for a statistic that the first layer lacks
        known = ~np.isnan(theirs[name])
        assert vectors_agree(*(np.where(known, data[name], 0) for data in (ours, theirs))), name


@pytest.mark.parametrize("blas_wins", [False, True])
def test_the_faster_of_blas_and_qtune_runs(
    blas_library, evaluate, make_model, stock, hooked, blas_wins
):
    """The tuner's own rows, with times that leave no doubt. qtune always wins at one token."""
    model, database = make_model(["Q4_K"]), hooked.folder / "tuning.db"
    tune = ["--all", "--format", "Q4_K", "--shape", "256x256", "--batch", "1,40", "--threads", "2"]
    Launch(hooked.folder).run(QTUNE, *tune, "--db", database, "--ggml", blas_library.parent)
    with closing(sqlite3.connect(database)) as rows, rows:
        rows.execute(
            """UPDATE time SET spread = 0, seconds = CASE
                WHEN candidate NOT LIKE 'handoff/%' THEN 0.01
                WHEN candidate = 'handoff/host' AND ? AND race IN
                    (SELECT id FROM race WHERE dimensions LIKE '% n=40 %') THEN 0.001
                ELSE 0.1 END""",
            [blas_wins],
        )
        rows.execute("UPDATE time SET second_seconds = seconds")
        rows.execute("UPDATE race SET busy = 0")
    hooked.variables |= {"QTUNE_DB": str(database), "QTUNE_VARIANT": ""}
    [ours], [theirs] = (evaluate(launch, model, library=blas_library) for launch in (hooked, stock))
    hooked.assert_took_products()
    assert vectors_agree(ours["logits"], theirs["logits"])
    # Of the last layer, only the attention's products get more than the prompt's last token.
    assert hooked.stats["handoffs"] == ({"other_backend": 7 + 4} if blas_wins else {})
