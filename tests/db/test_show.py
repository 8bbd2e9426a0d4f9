"""`qtune show` on rows whose winners, margins and speeds can be worked out by hand."""

import math
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import pytest
from databases import (
    DB,
    GEMV,
    HOST,
    PACKED,
    QTUNE,
    ROWDOT,
    STANDARD,
    complaint,
    folder_contents,
    migrate,
    qtune,
    qtune_json,
    row,
    sql,
    start,
    this_build,
    write,
)

MICROSECONDS = {
    1: {GEMV: 100, ROWDOT: 150, HOST: 200},
    4: {GEMV: 200, ROWDOT: 500, PACKED: 300, HOST: 600},
    8: {PACKED: 400, STANDARD: 600, HOST: 1000},
    512: {PACKED: 10000, STANDARD: 12500, HOST: 30000},
}


@pytest.fixture(autouse=True)
def on_one_cpu():
    """Holds are chosen for the usable CPUs, and most of these rows are for one thread."""
    usable = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(usable)})
    yield
    os.sched_setaffinity(0, usable)


def races(threads=1, **changes):
    return [
        row(variant, n, time / threads, threads=threads, **changes)
        for n, times in MICROSECONDS.items()
        for variant, time in times.items()
    ]


def printed(n, *arguments, **settings):
    """The printed row whose range holds n, without that range."""
    lines = qtune("show", *arguments, **settings).splitlines()
    rows = [re.split(r"  +", line.strip()) for line in lines if re.match(r" *\d", line)]
    return [cells[1:] for cells in rows if int(re.match(r"\d+", cells[0])[0]) <= n][-1]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gguf"
    maker = Path(__file__).parent.parent / "tools/random_model.py"
    subprocess.check_call([sys.executable, "-B", maker, path, "--format=Q4_K", "--layers=4"])
    return path


def test_winner_runner_up_margin_gain_and_memory():
    write(races())
    assert printed(1, "--threads=1") == [GEMV, "1", "100.0", ROWDOT, "+50%", "2.00x", "measured"]
    assert printed(512, "--threads=1") == [
        PACKED,
        "512",
        "10000.0",
        STANDARD,
        "+25%",
        "3.00x",
        "measured",
    ]
    assert printed(64, "--threads=1") == [PACKED, "-", "-", "-", "-", "-", "default"]

    [plan] = qtune_json("show", "--threads=1")["plans"]
    assert (plan["hold"], plan["basis"], plan["reads_original"]) == ("packed", "measured", False)
    assert 0.5 < plan["pack_bytes"] / (1024 * 2048) < 0.7
    expected = {"variant": GEMV, "runner_up": ROWDOT, "seconds": 1e-4, "margin": 0.5, "gain": 2}
    assert plan["ranges"][0].items() >= expected.items()
    firsts = [span["first_n"] for span in plan["ranges"]]
    assert [span["last_n"] for span in plan["ranges"]] == [n - 1 for n in firsts[1:]] + [None]

    seconds = plan["workload_seconds"]
    assert (
        f"packed (measured), {plan['pack_bytes'] / 2**20:.1f} MiB; "
        f"native would take {seconds['native'] / seconds['packed'] - 1:+.0%}"
    ) in qtune("show", "--threads=1")


def test_each_basis():
    write(races())
    borrowed = printed(1, "--threads=1", "--format=Q4_K", "--shape=2048x2048")
    assert (borrowed[2], borrowed[-1]) == ("200.0", "borrowed from 1024x2048")
    assert printed(1, "--threads=2")[-1] == "borrowed from 1 thread"
    assert printed(1, "--threads=3")[-1] == "default"
    assert printed(1, "--threads=1", QTUNE_VARIANT="rowdot")[-1] == "forced"
    plans = qtune_json("show", "--threads=1", "--format=Q4_K,Q8_0")["plans"]
    assert {plan["format"]: plan["basis"] for plan in plans} == {
        "Q4_K": "measured",
        "Q8_0": "default",
    }
    sql("UPDATE measurement SET revision = 'old'")
    assert printed(1, "--threads=1")[-1] == "measured, stale"


def test_a_file_shows_the_same_once_it_is_migrated(model):
    stale = races(2, revision="old", measured_at=5)
    write([*races(1), *races(2), *stale, row(GEMV, m=64, format="Q8_0", failure="crashed")])
    before = [qtune_json("show"), qtune_json("show", "--model", model)]
    migrate()
    assert [qtune_json("show"), qtune_json("show", "--model", model)] == before


def test_a_margin_within_the_noise_is_a_tie():
    write(races())
    sql("UPDATE measurement SET seconds = 0.0102, spread = 0.1 WHERE seconds = 0.0125")
    assert printed(512, "--threads=1")[4] == "tie, +2%"


def test_a_failure_is_listed_once_with_its_cause_and_never_chosen():
    failed = {"seconds": 0, "samples": 0, "failure": "wrong result"}
    write([*races(), row(GEMV, m=64, **failed), row(GEMV, m=128, **failed)])
    report = qtune_json("show", "--threads=1")
    assert report["failed"] == [
        {"format": "Q4_K", "variant": GEMV, "stale": False, "cause": "wrong result"}
    ]
    assert GEMV not in str(report["plans"])
    assert f"failed    {GEMV} for Q4_K: wrong result\n" in qtune("show")


def test_a_model_under_a_memory_budget(model):
    write(races(m=256, k=256) + races(m=1024, k=256))
    arguments = ["show", "--threads=1", "--model", model]
    plans = qtune_json(*arguments)["plans"]
    assert sum(plan["matrices"] for plan in plans) == 4 * 7 + 1
    assert all(plan["packed_matrices"] == plan["matrices"] for plan in plans)
    assert sum(plan["pack_bytes"] for plan in plans) > 2**20

    plans = qtune_json(*arguments, QTUNE_PACK_MB="1")["plans"]
    assert 2**19 < sum(plan["pack_bytes"] for plan in plans) <= 2**20
    refused = [span["variant"] for plan in plans for span in plan["ranges_without_pack"]]
    assert refused and all(name.endswith("-native") for name in refused)
    assert "Where the budget refuses the pack" in qtune(*arguments, QTUNE_PACK_MB="1")
    plans = qtune_json(*arguments, QTUNE_PACK_MB="0")["plans"]
    assert {plan["hold"] for plan in plans} == {"native"}


class Page(HTMLParser):
    def __init__(self, *arguments, **settings):
        super().__init__()
        self.elements, self.texts = [], []
        assert qtune("show", "--html=page.html", *arguments, **settings) == ""
        self.source = Path("page.html").read_text()
        self.feed(self.source)
        assert not re.search(r"\b(nan|inf)\b", self.source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def of_class(self, name):
        return [found for _, found in self.elements if name in found.get("class", "").split()]

    def line(self, style):
        """The heights of a line in the first chart, in GOP/s as read from its axis."""
        axis = re.findall(r"'grid' d='M\d+ ([\d.]+)H\d+'/><text [^>]*>([\d.e+-]+)<", self.source)
        (low_y, low), (high_y, high) = (map(float, mark) for mark in axis[:2])
        points = re.search(f"<g class='{style}'><polyline points='([^']*)", self.source)[1]
        heights = [float(point.split(",")[1]) for point in points.split()]
        return [low * math.pow(high / low, (low_y - y) / (low_y - high_y)) for y in heights]


def limits(peak, bandwidth):
    named = {"int8_ops_per_second": peak, "read_bytes_per_second": bandwidth}
    return [(this_build()[0], name, 1, value) for name, value in named.items() if value]


OPERATIONS = 2 * 1024 * 2048
FILE_BYTES = 1024 * 2048 // 256 * 144


def test_the_page_draws_what_was_measured():
    write(races(1) + races(2), limits=limits(400e9, 20e9))
    page = Page("--threads=1")
    speeds = [OPERATIONS * n / times[HOST] / 1e3 for n, times in MICROSECONDS.items()]
    assert page.line("host") == pytest.approx(speeds, rel=0.02)
    assert page.line("limit") == pytest.approx([20 * OPERATIONS / FILE_BYTES, 400, 400], rel=0.02)
    assert len(page.of_class("crossover")) == 1
    assert {"Thread scaling, GOP/s", "dispatched, n = 1: 83.9 GOP/s"} <= set(page.texts)

    pieces = page.of_class("piece")
    assert pieces[0]["title"] == f"n = 1: {GEMV}, measured"
    labels = re.findall(r"class='piece[^>]*title='[^']*: (\S+), [^>]*>([^<]*)<", page.source)
    assert len(labels) == len(pieces) and labels[0] == (GEMV, "1")
    assert all(f"{label}: {name}" in page.texts for name, label in labels if label)
    assert sum(float(piece["style"][6:-1]) for piece in pieces) == pytest.approx(100, abs=0.1)
    assert page.texts[page.texts.index("packed") + 1 :][:2] == ["2.00x", "3.00x"]


@pytest.mark.parametrize(("peak", "bandwidth"), [(0, 0), (1e20, 0), (0, 20e9), (1, 1e20), (1e9, 1)])
def test_the_page_with_few_or_extreme_figures(peak, bandwidth):
    only_failed = row(format="Q8_0", seconds=0, samples=0, failure="crashed")
    lone = row(format="Q6_K", seconds=1e6)
    write([*races(), only_failed, lone], limits=limits(peak, bandwidth))
    page = Page("--threads=1,2")
    assert [tag for tag, _ in page.elements].count("figure") == 4
    assert bool(page.of_class("limit")) == bool(peak or bandwidth)


def test_the_page_without_a_database():
    page = Page(QTUNE_DB="")
    report = qtune_json("show", QTUNE_DB="")
    plans = sum(len(part["plans"]) for part in [report, *report["operations"].values()])
    assert len({piece["href"] for tag, piece in page.elements if tag == "a"}) == plans > 26
    assert page.of_class("piece") == page.of_class("default")


MARKUP = "<script>a('&amp;\")<img src=x>%s%n"


@pytest.mark.parametrize("tuned_here", [True, False])
def test_names_stay_text(model, tuned_here):
    name = MARKUP + "\x1b[2J\n\u202e\udcff"
    shown = MARKUP + r"\x1b[2J\x0a\xe2\x80\xae\xff"
    shutil.copyfile(model, name)
    machine = {} if tuned_here else {"machine": MARKUP}
    write([*races(**machine), row(m=64, failure=MARKUP, **machine)], "in.db")
    Path("in.db").rename(name + ".db")
    arguments = ["--model", name, "--db", name + ".db"]

    page = Page(*arguments)
    from_database = f"{ROWDOT} for Q4_K: {MARKUP}" if tuned_here else "kind " + MARKUP
    assert shown in page.texts and from_database in page.texts
    assert not {"script", "img", "link", "iframe"} & {tag for tag, _ in page.elements}
    assert all(found.get("href", "#")[0] == "#" for _, found in page.elements)
    assert "url(" not in page.source and "@import" not in page.source

    text = qtune("show", *arguments)
    assert shown in text and from_database in text
    for output in text, page.source, qtune("show", "--json", *arguments):
        assert output.replace("\n", "").isprintable()


def test_the_page_never_replaces_its_sources(model):
    write(races())
    shutil.copyfile(model, "model.gguf")
    before = folder_contents()
    for source in DB, "model.gguf":
        process = start([QTUNE, "show", "--model=model.gguf", f"--html=./{source}"])
        assert "would overwrite" in complaint(process)
    assert folder_contents() == before
