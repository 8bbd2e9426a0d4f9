"""Runs clang-tidy once on each given C file, with the flags of a build that compiles it."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
# Native builds first. A cross compiler's name tells clang-tidy the target.
FOLDERS = [".", "clang", "tsan", "ppc64le", "aarch64", "x86_64"]
GCC_FLAGS_ALLOWED = [
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-ignored-optimization-argument",
]


def compile_commands() -> dict[Path, dict[str, str]]:
    commands: dict[Path, dict[str, str]] = {}
    for folder in FOLDERS:
        database = BUILD / folder / "compile_commands.json"
        if database.exists():
            for command in json.loads(database.read_text()):
                commands.setdefault(Path(command["file"]).resolve(), command)
    return commands


def is_clean(database: str, file: Path) -> bool:
    run = subprocess.run(
        ["clang-tidy", "--quiet", *GCC_FLAGS_ALLOWED, "-p", database, file],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if run.returncode != 0:
        print(f"== {file}\n{run.stdout}", flush=True)
    return run.returncode == 0


def main() -> int:
    commands = compile_commands()
    files = [Path(name).resolve() for name in sys.argv[1:]]
    built = [file for file in files if file in commands]
    for file in sorted(set(files) - set(built)):
        print(f"{file}: no build compiles it; has `./bootstrap test` run all its stages?")
    with (
        tempfile.TemporaryDirectory() as database,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        chosen = [commands[file] | {"file": str(file)} for file in built]
        Path(database, "compile_commands.json").write_text(json.dumps(chosen))
        clean = sum(pool.map(partial(is_clean, database), built))
    return 0 if clean == len(files) else 1


if __name__ == "__main__":
    sys.exit(main())
