"""The command lines whose output samples/ holds. As a program, it writes samples of a build.

commands.py BUILD GGML_DIR FOLDER
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from random_model import Shape, write_model

# A budget is only a limit. The cases are so few that each command ends long before it.
ONE_CASE = "--format q4_k --shape 64x256 --batch 1 --threads 1 --budget 300 --ggml {ggml}"
TUNE = "--model model.gguf --format q4_k --batch 1 --threads 1 --budget 300 --ggml {ggml}"

# All but the first run on the database that the first has written.
JSON_COMMANDS = {
    "tune": TUNE,
    "show": "show --format q4_k,q4_0 --threads 1 --ggml {ggml}",
    "show-model": "show --model model.gguf --threads 1 --ggml {ggml}",
    "info": "info --ggml {ggml}",
    "inspect": "inspect model.gguf",
    "bench": f"bench {ONE_CASE}",
    "bench-variants": f"bench --variants {ONE_CASE}",
    "bench-regret": f"bench --regret {ONE_CASE}",
    "verify": "verify --format q1_0",
    "validate": "validate --model model.gguf --format q1_0 --batch 16 --threads 1",
    "db-export": "db export",
    "db-merge": "db merge merged.db tuning.db",
    "db-prune": "db prune --dry-run --stale --older-than 30",
}
COMMANDS = ["", "run", "show", "inspect", "info", "bench", "verify", "validate"]
COMMANDS += ["db merge", "db export", "db prune"]


class TunedFolder:
    """A folder with a tiny model that one build has tuned. Keyword arguments are variables."""

    def __init__(self, build, ggml, folder):
        self.build, self.ggml, self.folder = build, ggml, folder
        shape = Shape(layers=1, feed_forward=256, kv_heads=4, vocabulary=256)
        write_model(folder / "model.gguf", shape, ["Q4_K", "Q8_0"])
        self.tuning = self.json(TUNE)

    def run(self, line, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("QTUNE_")}
        words = [word.format(ggml=self.ggml, build=self.build) for word in line.split()]
        return subprocess.run(
            [self.build / "qtune", *words],
            env=inherited | {"QTUNE_DB": "tuning.db", "OMP_WAIT_POLICY": "passive"} | variables,
            cwd=self.folder,
            capture_output=True,
            text=True,
        )

    def succeed(self, line, **variables):
        done = self.run(line, **variables)
        assert done.returncode == 0, done.stderr
        return done

    def json(self, line, **variables):
        return json.loads(self.succeed(f"{line} --json", **variables).stdout)

    def run_hooked(self, **variables):
        """Runs one product under the hook."""
        line = "run -- {build}/tests/dispatch/ggml_program"
        return self.succeed(line, QTUNE_VARIANT="standard", **variables)

    def document(self, name):
        if name == "stats":
            self.run_hooked(QTUNE_STATS="stats.json", QTUNE_CHECK="2")
            return json.loads((self.folder / "stats.json").read_text())
        if name == "validate":  # as tuned, a CPU may hand every product off
            return self.json(JSON_COMMANDS[name], QTUNE_VARIANT="standard")
        return self.tuning if name == "tune" else self.json(JSON_COMMANDS[name])

    def flags(self, command):
        """Each flag in a command's help, with its argument: "--db FILE"."""
        text = self.succeed(f"{command} --help").stdout
        return re.findall(r"^  (--[a-z-]+(?: [A-Z]+)?) ", text, re.M)


def walk(value, path=""):
    """Yields (path, value) for a document and all in it. Keys that name a variant become "*"."""
    yield path, value
    if isinstance(value, list):
        for item in value:
            yield from walk(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from walk(item, f"{path}.{'*' if '/' in key else key}")


def shortened(value):
    """Without the list entries that show no new field or type, and without folders."""
    if isinstance(value, dict):
        return {key: shortened(item) for key, item in value.items()}
    if isinstance(value, str):
        return re.sub(r"(?<!\S)/\S*/", "", value)
    if not isinstance(value, list):
        return value
    kept, seen = [], set()
    for item in value:
        fields = {(path, type(part)) for path, part in walk(item)}
        if not fields <= seen:
            kept.append(shortened(item))
            seen |= fields
    return kept


def write_samples(build, ggml, samples):
    with tempfile.TemporaryDirectory() as folder:
        tuned = TunedFolder(build, ggml, Path(folder))
        documents = {name: shortened(tuned.document(name)) for name in [*JSON_COMMANDS, "stats"]}
        documents["flags"] = {command: tuned.flags(command) for command in COMMANDS}
        for name, document in documents.items():
            (samples / f"{name}.json").write_text(json.dumps(document, indent=1) + "\n")
        lines = tuned.succeed("db export --csv").stdout.splitlines(keepends=True)
        (samples / "db-export.csv").write_text("".join(lines[:2]))


if __name__ == "__main__":
    write_samples(*(Path(argument).resolve() for argument in sys.argv[1:]))
