"""`qtune show` prints the plan that the hook runs."""

import json
import sqlite3
from contextlib import closing

import pytest
from launch import QTUNE, Launch

PROMPT_TOKENS = 40


@pytest.fixture(scope="module")
def database(tmp_path_factory, library):
    """The tuner's own rows for one format, in which a pack wins and the host wins one token."""
    folder = tmp_path_factory.mktemp("plan")
    path = folder / "tuning.db"
    cases = ["--format=Q8_0", "--shape=256x256", f"--batch=1,{PROMPT_TOKENS}", "--threads=2"]
    Launch(folder).run(QTUNE, "--all", *cases, "--db", path, "--ggml", library.parent)
    with closing(sqlite3.connect(path)) as rows, rows:
        rows.execute("UPDATE race SET busy = 0")
        rows.execute(
            """UPDATE time SET spread = 0, samples = 9, seconds = CASE
                WHEN candidate = 'handoff/vecdot' AND race IN
                    (SELECT id FROM race WHERE dimensions LIKE '% n=1 %') THEN 1e-5
                WHEN candidate LIKE '%-packed' THEN 1e-4
                ELSE 1e-2 END"""
        )
        rows.execute("UPDATE time SET second_seconds = seconds")
    return path


def variant_at(ranges, n):
    return next(span["variant"] for span in ranges if n <= (span["last_n"] or n))


def variants_shown(plan):
    """Those for a prompt and for one token, of the tensors with a pack and of those without."""
    suffixes = [""] if plan["packed_matrices"] or not plan["ranges_without_pack"] else []
    suffixes += ["_without_pack"] if plan["ranges_without_pack"] else []
    shown = set()
    for suffix in suffixes:
        usual, for_blas = plan[f"ranges{suffix}"], plan[f"ranges_for_blas{suffix}"]
        shown |= {variant_at(usual, 1), variant_at(for_blas or usual, PROMPT_TOKENS)}
    return shown


@pytest.mark.parametrize("mebibytes", [0, 1, 2, 1000])
def test_the_hook_does_what_show_says(library, evaluate, make_model, hooked, database, mebibytes):
    model = make_model(["Q4_K", "Q8_0", "IQ2_XS"], layers=6)
    hooked.variables |= {"QTUNE_DB": str(database), "QTUNE_PACK_MB": str(mebibytes)}
    show = [QTUNE, "show", "--json", "--model", model, "--ggml", library.parent, "--threads=2"]
    plans = json.loads(Launch(hooked.folder, variables=hooked.variables).run(*show))["plans"]
    evaluate(hooked, model, prompt_tokens=PROMPT_TOKENS)

    stats = hooked.stats
    wanting = [plan for plan in plans if plan["hold"] in ("packed", "expanded")]
    assert stats["packed_bytes"] == sum(plan["pack_bytes"] for plan in plans)
    assert stats["refused_packs"] == sum(p["matrices"] - p["packed_matrices"] for p in wanting)
    assert bool(stats["refused_packs"]) == (mebibytes in (1, 2))
    ran = stats["variants"].keys() | stats["handoffs"].keys()
    assert ran - {"other_backend"} == set().union(*map(variants_shown, plans))
