"""The manual, the man page and bash completion agree with the program."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
QTUNE = os.environ["QTUNE"]
FLAG = r"--[a-z][a-z-]*"


def output(*command, **options):
    return subprocess.check_output(command, text=True, stderr=subprocess.STDOUT, **options)


def flags_in_help(command):
    """Each flag with its argument, as "--db FILE"."""
    return set(re.findall(rf"^  ({FLAG}(?: [A-Z]+)?) ", output(QTUNE, *command, "--help"), re.M))


@pytest.fixture(scope="module")
def commands():
    listed = output(QTUNE, "--help").split("Commands:\n")[1].split("\n\n")[0]
    names = ["", *re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", listed, re.M)]
    assert "db merge" in names
    return {name: flags_in_help(name.split()) for name in names}


def markdown():
    """For each section of the page: the text before its entries, and (term, text) for each."""
    parts = re.split(r"^## (.*)\n", (ROOT / "docs/commands.md").read_text(), flags=re.M)
    return {
        title: (body.split("|")[0], re.findall(r"^\| `(.*?)` \|(.*)", body, re.M))
        for title, body in zip(parts[1::2], parts[2::2], strict=True)
    }


def man_page():
    source = re.sub(r'^\.BI? |\\(?=-)|"', "", (ROOT / "docs/qtune.1").read_text(), flags=re.M)
    parts = re.split(r"^\.SH (.*)\n", re.sub(" +", " ", source), flags=re.M)
    titles = {"COMMANDS": "Commands", "OPTIONS": "Flags", "ENVIRONMENT": "Variables"}
    sections = {}
    for title, body in zip(parts[1::2], parts[2::2], strict=True):
        lead, *entries = body.split(".TP\n")
        sections[titles.get(title)] = (lead, [entry.split("\n", 1) for entry in entries])
    return sections


@pytest.fixture(params=[markdown, man_page])
def page(request):
    return request.param()


def test_each_command_is_listed_with_its_flags(page, commands):
    lead, entries = page["Commands"]
    listed = {
        re.match(r"qtune((?: [a-z]+)*)", term)[1].strip(): set(re.findall(FLAG, lead + text))
        for term, text in entries
    }
    assert listed == {name: {f.split()[0] for f in flags} for name, flags in commands.items()}


def test_each_flag_is_explained(page, commands):
    assert {term for term, _ in page["Flags"][1]} == set().union(*commands.values())


def test_each_variable_is_explained(page):
    read = set()
    for folder in ("db", "dispatch", "tuner"):
        for source in (ROOT / folder).rglob("*.c"):
            read.update(re.findall(r'"(QTUNE_[A-Z_]+)"', source.read_text()))
    assert {term for term, _ in page["Variables"][1]} == read


def test_each_instruction_set_is_named():
    named = re.findall(r"`(\w+)`", dict(markdown()["Variables"][1])["QTUNE_ISA"])
    sources = "".join(path.read_text() for path in ROOT.glob("kernels/*/cpu.c"))
    assert set(named) == set(re.findall(r'^    \{"(\w+)",', sources, re.M))


def test_man_page_formats_without_warnings():
    assert output("groff", "-man", "-Tutf8", "-ww", "-z", ROOT / "docs/qtune.1") == ""


def complete(line, folder=ROOT):
    """What bash offers at the end of the line. Nothing means its own completion of file names."""
    script = """. "$0"; compopt() { COMPREPLY=(no-files); }
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _qtune "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        for word in "${COMPREPLY[@]}"; do echo "$word"; done"""
    source = ROOT / "tuner/cli/completion.bash"
    return set(
        output("bash", "-c", script, source, QTUNE, *line.split(" "), cwd=folder).splitlines()
    )


def test_completion_of_commands_and_flags(commands):
    assert complete("") == {name.split()[0] for name in commands if name}
    assert complete("--db x db ") == {"merge", "export", "machines", "prune"}
    assert complete("sh") == {"show"}
    for name, flags in commands.items():
        assert complete(f"{name} --".lstrip()) == {flag.split()[0] for flag in flags}


def test_completion_of_arguments(tmp_path):
    (tmp_path / "a folder").mkdir()
    (tmp_path / "a.gguf").touch()
    assert complete("--ggml a", tmp_path) == {"a folder"}
    assert complete("--ggml = a", tmp_path) == {"a folder"}
    assert complete("--threads ") == {"no-files"}
    assert "bash" in complete("run --db x -- bas")
    for line in ("--model s", "inspect s", "db merge ", "run -- llama-server --"):
        assert complete(line) == set()
