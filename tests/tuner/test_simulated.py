"""The whole command on the simulated clock and machine of simulated.c."""

import platform
import re
import shlex
import signal
from statistics import geometric_mean

import pytest
from random_model import PRESETS

SWEEP = {1, 2, 3, 4, 8, 16, 32, 128, 512}
ONE_SHAPE = ["--format=q4_k", "--shape=4096x4096", "--threads=1"]
PORTABLE = {"QTUNE_ISA": "portable"}
PACKED = "standard/portable/16x4-packed"


def timed(simulated, *arguments, **variables):
    """Returns the result, the simulated seconds and the number of requests to workers."""
    report = simulated.folder / "report"
    result = simulated.json(*arguments, SIM_REPORT=report, **variables)
    seconds, requests = report.read_text().split()
    return result, float(seconds), int(requests)


def test_a_model_is_swept_over_batches_and_the_machines_thread_counts(simulated, hollow_model):
    likeliest, *others = (count["threads"] for count in simulated.json("info")["thread_counts"])
    sweep = {(likeliest, n) for n in SWEEP} | {(threads, n) for threads in others for n in (1, 512)}
    arguments = ["--model", hollow_model(), "--budget=10000"]
    result = simulated.json(*arguments, **PORTABLE)
    shapes = {(151936, 1536), (8960, 1536), (1536, 8960), (1536, 1536), (256, 1536)}
    cells = set(simulated.sql("SELECT m, k, threads, n FROM measurement"))
    assert cells == {(*shape, *case) for shape in shapes for case in sweep}
    races = len(cells) + 3 * len(sweep)  # and two blocks, and a norm
    assert (result["measured"], result["kept"], result["missing"]) == (races, 0, 0)
    assert simulated.json(*arguments, **PORTABLE)["kept"] == races
    assert not result["busy"] and "busy" not in simulated.err


def test_experts_are_timed_at_their_own_rows(simulated, hollow_model):
    simulated.run("--model", hollow_model(PRESETS["moe-1.8b"]), "--threads=1", **PORTABLE)
    assert simulated.distinct("n", "NOT experts") == SWEEP
    assert simulated.distinct("n", "experts") == {1, 2, 3, 4, 8, 16, 32, 512 * 4 // 32}


def test_a_stored_time_is_that_of_one_whole_matrix(simulated, hollow_model, ggml):
    simulated.run("--model", hollow_model(PRESETS["moe-1.8b"]), ggml, "--threads=1", "--batch=8,64")
    rates = simulated.distinct("m * k * n / seconds", "variant = 'handoff/host'")
    assert len(rates) >= 10 and all(rate == pytest.approx(25e9, rel=0.01) for rate in rates)


@pytest.mark.parametrize("weather", [{}, {"SIM_BUSY": 1}], ids=["quiet", "busy"])
def test_tuning_removes_the_regret_of_the_defaults(simulated, hollow_model, ggml, weather):
    common = ["--model", hollow_model(), ggml, "--threads=1"]
    regret = ["bench", "--regret", *common, "--batch=1,2,3,4,8,16,32,128,512"]
    before = simulated.json(*regret)
    assert before["regret"]["mean"] > 0.05 and before["over_default"] == 1
    assert simulated.json(*common, **weather)["busy"] == bool(weather)
    assert simulated.err.count("the machine is busy") == len(weather)
    after = simulated.json(*regret)
    if weather:  # only clear wins with undisturbed samples count, until a quiet run
        assert min(case["over_default"] for case in after["cases"]) > 0.99
        assert after["regret"]["mean"] < before["regret"]["mean"] / 2
        simulated.run(*common)
        after = simulated.json(*regret)
    assert after["regret_in_hold"]["mean"] < 0.01 and after["regret_in_hold"]["worst"] < 0.06
    assert after["over_default"] > 1.05


def test_busy_races_are_marked_quote_no_gain_and_are_repeated(simulated, ggml):
    def gains():
        [plan] = simulated.json("show", *ONE_SHAPE, ggml)["plans"]
        return [span["gain"] for span in plan["ranges"]]

    text = simulated.run(*ONE_SHAPE, ggml, SIM_BUSY=1)
    assert "machine was busy" in text and "(doubtful)" in text and not re.search(r"\dx\b", text)
    text = simulated.run("show", *ONE_SHAPE, ggml)
    assert "measured, busy" in text and not re.search(r"\dx\b", text) and not any(gains())
    result = simulated.json(*ONE_SHAPE, ggml)
    assert (result["measured"], result["kept"], result["doubtful"]) == (9, 0, 0)
    assert all(gains()) and ", busy" not in simulated.run("show", *ONE_SHAPE, ggml)


@pytest.mark.parametrize(("threads", "busy"), [(4, True), (64, False)])
def test_busyness_is_judged_per_thread(simulated, threads, busy):
    machine = {"HWLOC_SYNTHETIC": "l3:1 core:64 pu:1", "SIM_ONE_WAITS": 1}
    assert simulated.json("info", **machine)["machine"]["cpus"] == 64
    result = simulated.json(*ONE_SHAPE[:2], f"--threads={threads}", "--batch=2,8", **machine)
    assert (result["busy"], result["doubtful"]) == (busy, 2 * busy)


def test_a_stall_is_not_stored_as_a_time(simulated, ggml):
    simulated.run(*ONE_SHAPE, ggml, "--batch=1,8", SIM_STALLS="handoff/host")
    rates = simulated.distinct("m * k * n / seconds", "variant = 'handoff/host'")
    assert list(rates) == pytest.approx([25e9, 25e9], rel=0.01)


def test_a_stored_stall_is_marked_and_repeated(simulated, ggml):
    simulated.run(*ONE_SHAPE, ggml)
    simulated.sql(
        """UPDATE time SET seconds = 9 * seconds, second_seconds = 0 WHERE candidate = ? AND
           race IN (SELECT id FROM measurement WHERE n = 1)""",
        "handoff/host",
    )
    assert re.search(r" - +measured, implausible", simulated.run("show", *ONE_SHAPE, ggml))
    result = simulated.json(*ONE_SHAPE, ggml)
    assert (result["measured"], result["kept"], result["doubtful"]) == (1, 8, 0)


def test_a_narrow_win_on_one_thread_does_not_count_on_the_machines_two(simulated, ggml):
    def host_holds():
        return simulated.json("show", *ONE_SHAPE, ggml)["plans"][0]["hold"] == "host"

    simulated.run(*ONE_SHAPE, ggml, "--batch=1,512")
    for ratio, wins in (0.9, True), (0.975, False):
        seconds = "IIF(candidate = 'handoff/host', ?1, 1)"
        simulated.sql(f"UPDATE time SET seconds = {seconds}, second_seconds = {seconds}", ratio)
        assert host_holds() == wins


def test_a_win_that_is_not_repeated_moves_nothing(simulated, ggml):
    result = simulated.json(*ONE_SHAPE, ggml, "--batch=4,512", SIM_LUCKY="handoff/host")
    assert result["formats"][0]["hold"] == "packed"
    luck = simulated.distinct("second_seconds / seconds", "variant = 'handoff/host'")
    assert list(luck) == pytest.approx([4, 4], rel=0.01)


@pytest.mark.parametrize(
    ("fastest", "hold"),
    [
        (PACKED, "packed"),
        ("standard/portable/16x4-native", "native"),
        ("handoff/vecdot", "native"),
        ("handoff/host", "host"),
    ],
)
def test_any_kind_of_candidate_can_win(simulated, ggml, fastest, hold):
    result = simulated.json(*ONE_SHAPE, ggml, "--batch=4,512", SIM_FASTEST=fastest, **PORTABLE)
    [row] = result["formats"]
    assert row["hold"] == hold
    for phase in "generation", "prompt":
        assert row[phase]["variant"] == fastest
        assert row[phase]["over_host"] == pytest.approx(1 if hold == "host" else 4, rel=0.01)


@pytest.mark.parametrize(("budget", "slowdown"), [(2, 1), (10, 1), (30, 30), (None, 100)])
def test_the_budget_holds_and_is_used(simulated, hollow_model, ggml, budget, slowdown):
    arguments = ["--model", hollow_model(), ggml, "--threads=1,2,4,8"]
    arguments += [f"--budget={budget}"] if budget else []
    result, seconds, _ = timed(simulated, *arguments, SIM_SLOWDOWN=slowdown)
    assert result["measured"] and result["missing"]
    assert seconds == pytest.approx(budget or 120, rel=0.1)


def test_a_short_budget_goes_first_where_the_model_spends_its_time(simulated, hollow_model):
    simulated.run("--model", hollow_model(), "--threads=1,2", "--budget=6", **PORTABLE)
    cells = simulated.sql("SELECT DISTINCT m, k, threads, n FROM measurement")
    shapes = [cell[:2] for cell in cells]
    assert shapes.count((8960, 1536)) > shapes.count((256, 1536))
    decisive = {(m, k, n) for m, k, _, n in cells if n in (1, 512)}
    assert len(decisive) == 2 * 5


def test_the_first_run_finishes_its_job_in_a_few_lines(simulated, ggml):
    # The simulated rates are those of AVX2. A CPU with more variants to race also runs them faster.
    isa = {"QTUNE_ISA": "avx2"} if platform.machine() == "x86_64" else {}
    result, seconds, _ = timed(simulated, "--all", ggml, "--threads=2", **isa)
    assert seconds <= 120 and result["missing"] == 0 and len(result["formats"]) >= 26
    assert 1 <= simulated.err.count(" left: ") <= 5
    assert all(
        row["generation"]["measured"] and row["prompt"]["measured"] for row in result["formats"]
    )
    again = simulated.json("--all", ggml, "--budget=1", "--threads=2", **isa)
    assert again["kept"] == result["measured"]


def test_a_budget_too_short_for_anything_is_an_error(simulated):
    assert simulated.run(*ONE_SHAPE, "--budget=0.01", status=1) == ""
    assert "raise --budget" in simulated.err


def test_a_second_run_measures_only_what_is_missing(simulated, ggml):
    simulated.run(*ONE_SHAPE, ggml, "--batch=1,512")
    before = simulated.database.read_bytes()
    result, _, requests = timed(simulated, *ONE_SHAPE, ggml, "--batch=1,512")
    assert (result["measured"], result["kept"], requests) == (0, 2, 0)
    assert simulated.database.read_bytes() == before
    result = simulated.json(*ONE_SHAPE, ggml)
    assert (result["measured"], result["kept"]) == (7, 2)
    assert simulated.json(*ONE_SHAPE, ggml, "--force")["measured"] == 9


@pytest.mark.parametrize("stale", ["variant LIKE 'handoff/%'", "variant NOT LIKE 'handoff/%'"])
def test_rows_of_other_code_or_another_ggml_are_measured_again(simulated, ggml, stale):
    simulated.run(*ONE_SHAPE, ggml)
    chosen = f"SELECT race, candidate FROM measurement WHERE n < 4 AND {stale}"
    simulated.sql(f"UPDATE time SET revision = ? WHERE (race, candidate) IN ({chosen})", "0" * 16)
    assert simulated.json("info", ggml)["database"]["stale_rows"]
    result = simulated.json(*ONE_SHAPE, ggml)
    assert (result["measured"], result["kept"]) == (3, 6)
    assert simulated.json("info", ggml)["database"]["stale_rows"] == 0


def test_ctrl_c_keeps_what_is_done(simulated):
    late = timed(simulated, *ONE_SHAPE, "--db=whole.db", **PORTABLE)[1] * 0.7
    assert simulated.run(*ONE_SHAPE, SIM_INTERRUPT=late, status=-signal.SIGINT, **PORTABLE) == ""
    done = len(simulated.distinct("n"))
    assert 0 < done < 9 and f"interrupted; {done} " in simulated.err
    result = simulated.json(*ONE_SHAPE, **PORTABLE)
    assert (result["measured"], result["kept"]) == (9 - done, done)


def test_a_variant_that_hangs_is_recorded_once(simulated):
    result = simulated.json(*ONE_SHAPE, SIM_HANGS=PACKED, **PORTABLE)
    assert result["failures"] == [{"format": "Q4_K", "variant": PACKED, "failure": "hung"}]
    assert result["missing"] == 0


def test_the_advice_names_threads_and_predicts_speed(simulated, hollow_model, ggml):
    model = hollow_model(name="it's a model.gguf")
    arguments = ["--model", model, ggml, "--threads=1,2,4", "--batch=1,512"]
    result = simulated.json(*arguments, SIM_FASTEST=PACKED, **PORTABLE)
    assert (result["generation"]["threads"], result["prompt"]["threads"]) == (1, 4)
    command = ["qtune", "run", "--", "llama-server", "-m", str(model), "-t", "1", "-tb", "4"]
    assert shlex.split(result["command"]) == command
    for phase in result["generation"], result["prompt"]:
        share = 0.9
        amdahl = 1 / (1 - share + share / phase["products_over_host"])
        assert phase["predicted_speedup"] == pytest.approx(amdahl) and 1.5 < amdahl < 4
    assert result["pack_bytes"] == pytest.approx(model.stat().st_size, rel=0.1)

    text = simulated.run(*arguments, **PORTABLE)
    assert text.split()[:6] == ["format", "held", "n=1", "gain", "n=512", "gain"]
    assert text.splitlines()[1].split()[-2:] == [PACKED, "4.00x"]
    assert f"{result['prompt']['predicted_speedup']:.2f}x llama.cpp's speed" in text
    assert text.endswith(f"Run next:\n  {result['command']}\n")


def test_bench_sets_qtune_beside_the_limits_and_each_peers_better_path(simulated, ggml):
    arguments = ["bench", ggml, ggml, "--format=q4_k,q8_0", "--threads=1", "--batch=4,512"]
    result = simulated.json(*arguments, SIM_FASTEST=PACKED, QTUNE_VARIANT=PACKED)
    assert result["limits"] == [
        pytest.approx(
            {"threads": 1, "peak": "int8", "peak_gops": 400, "read_gigabytes_per_second": 40}
        )
    ]
    assert len(result["cases"]) == 4
    for case in result["cases"]:
        assert case["variant"] == PACKED
        figures = [case["gops"], case["peak_share"], case["over_best_peer"]]
        assert figures == pytest.approx([200, 0.5, 4], rel=0.01)
        assert [peer["gops"] for peer in case["peers"]] == pytest.approx([50, 25], rel=0.01)
    q8_0 = next(case for case in result["cases"] if (case["format"], case["n"]) == ("Q8_0", 4))
    assert q8_0["read_share"] == pytest.approx(100 / 4 * 34 / 32 / 40, rel=0.02)
    assert not simulated.database.exists()


def test_bench_means_are_geometric_and_know_which_formats_the_peers_have(simulated, ggml):
    result, seconds, _ = timed(simulated, "bench", ggml, "--threads=2", QTUNE_VARIANT="standard")
    assert len(result["cases"]) == 26 * 4 and seconds <= 132
    for mean in result["means"]:
        cases = [case for case in result["cases"] if case["n"] == mean["n"]]
        ratios = [case["over_best_peer"] for case in cases if case["peers"][0]]
        assert mean["gops"]["count"] == 26
        assert mean["over_best_peer_shared"] == pytest.approx(
            {"mean": geometric_mean(ratios), "least": min(ratios), "count": len(ratios)}
        )


def test_bench_honours_the_settings(simulated):
    def variants(**variables):
        cases = simulated.json("bench", *ONE_SHAPE, **variables)["cases"]
        return {case["variant"] for case in cases}

    simulated.run(*ONE_SHAPE, SIM_FASTEST=PACKED, **PORTABLE)
    assert PACKED in variants(**PORTABLE)
    assert all("/portable/" in name for name in variants(**PORTABLE))
    assert all(name.endswith("-native") for name in variants(QTUNE_PACK_MB=0))


def test_bench_prints_its_figures_as_tables(simulated, ggml):
    arguments = ["bench", ggml, *ONE_SHAPE, "--batch=512"]
    text = simulated.run(
        *arguments, "--variants", SIM_FASTEST=PACKED, QTUNE_VARIANT=PACKED, **PORTABLE
    )
    assert "int8 peak 400 GOP/s" in text and "built with" in text
    assert re.search(rf"^{PACKED} +\*(199|200)\.\d$", text, re.MULTILINE)
    assert re.search(
        rf"^Q4_K +4096x4096 +1 +512 +\S+ +50% .* (3.99|4.00|4.01)x +{PACKED}$", text, re.MULTILINE
    )

    forced = {"SIM_FASTEST": PACKED, "QTUNE_VARIANT": "handoff/host", **PORTABLE}
    text = simulated.run(*arguments, "--regret", **forced)
    regret = re.search(r"against the best candidate: mean ([\d.]+)%", text)[1]
    assert float(regret) == pytest.approx(300, abs=3)
    assert "the best in the tensor's hold: mean 0.0%" in text
