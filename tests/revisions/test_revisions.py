"""A revision changes with the code that its function can reach, and with nothing else."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "variants/revision/hash_code.cmake"
SOURCE = """
// QT_CODE(qt_first) QT_CODE(qt_second) QT_CODE(qt_driver)
static const float table[] = {1, 2, 3, 5};
__attribute__((noinline)) static float helper(float x) { return x * 7.25f; }
static float multiply(int i) { return helper(table[i]); }
typedef float kernel(int);
kernel *qt_first(void) { return multiply; }
float qt_second(float x) { return helper(x) + 11; }
int qt_unmarked(int x) { return x + 17; }
// Another file
float qt_second(float x);
float qt_driver(float x) { return qt_second(x) * qt_second(x + 13); }
"""


def revisions(folder, source):
    for name, text in zip(("a.c", "b.c"), source.split("// Another file"), strict=True):
        (folder / name).write_text(text)
    subprocess.check_call([*os.environ["TEST_COMPILER"].split(), "-c", "a.c", "b.c"], cwd=folder)
    tools = [f"-D{name}={os.environ['TEST_' + name]}" for name in ("LINKER", "OBJCOPY")]
    files = [f"-DSOURCES={folder}/a.c", "-DCODE=a.o;b.o", f"-DOUTPUT={folder}/table.c"]
    subprocess.check_call([os.environ["TEST_CMAKE"], *tools, *files, "-P", SCRIPT], cwd=folder)
    return dict(re.findall(r'"qt_(\w+)", "(\w+)"', (folder / "table.c").read_text()))


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return revisions(tmp_path_factory.mktemp("before"), SOURCE)


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("typedef", "// A new comment.\n\ntypedef", set()),
        ("helper", "a_better_name", set()),
        ("x + 17", "x * x * x + 19", set()),
        ("3, 5", "3, 4", {"first"}),
        ("helper(table[i])", "helper(table[i / 2])", {"first"}),
        ("+ 11", "* x + 11", {"second"}),
        ("x + 13", "x - 13", {"driver"}),
        ("7.25f", "7.5f", {"first", "second"}),
    ],
)
def test_an_edit(before, tmp_path, old, new, changed):
    after = revisions(tmp_path, SOURCE.replace(old, new))
    assert after.keys() == {"first", "second", "driver"}
    assert {name for name in after if after[name] != before[name]} == changed
