"""Runs the builds of qtune in a folder of their own, on models made for the test."""

import json
import math
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import gguf
import numpy as np
import pytest
from random_model import FORMATS, PRESETS, model_tensors

BUILD = Path(os.environ["QTUNE_BUILD"])

# The times of matrix products, each beside its case.
MEASUREMENTS = """
CREATE TEMP VIEW measurement AS SELECT *, candidate AS variant,
  dimension(dimensions, 'm') AS m, dimension(dimensions, 'k') AS k,
  dimension(dimensions, 'n') AS n, dimension(dimensions, 'experts') AS experts
FROM race JOIN time ON race = id WHERE operation = 'matmul'
"""


def dimension(text, name):
    return int(dict(part.split("=") for part in text.split())[name])


class Qtune:
    """Keyword arguments are environment variables."""

    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.database = folder / "qtune/tuning.db"
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("QTUNE_")}
        # No llama.cpp is on this PATH.
        self.environment |= {"XDG_DATA_HOME": str(folder), "PATH": str(folder)}
        (folder / "ldd").symlink_to(shutil.which("ldd"))

    def start(self, *arguments, stderr=subprocess.PIPE, **variables):
        return subprocess.Popen(
            [self.program, *map(str, arguments)],
            env=self.environment | {k: str(v) for k, v in variables.items()},
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    def run(self, *arguments, status=0, **variables):
        process = self.start(*arguments, **variables)
        self.out, self.err = process.communicate()
        assert process.returncode == status, self.err
        return self.out

    def json(self, *arguments, **variables):
        return json.loads(self.run(*arguments, "--json", **variables))

    @staticmethod
    def workers_of(process):
        pids = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):  # it has just ended
                if f"\nPPid:\t{process.pid}\n".encode() in status.read_bytes():
                    pids.append(status.parent.name)
        return pids

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.database)) as database, database:
            database.create_function("dimension", 2, dimension)
            database.execute(MEASUREMENTS)
            return database.execute(statement, values).fetchall()

    def distinct(self, column, where="1"):
        return {row[0] for row in self.sql(f"SELECT {column} FROM measurement WHERE {where}")}


@pytest.fixture
def qtune(tmp_path):
    return Qtune(BUILD / "qtune", tmp_path)


@pytest.fixture
def simulated(tmp_path):
    """Holds are chosen for the machine's thread count, so that must not be left to chance."""
    program = Qtune(BUILD / "tests/tuner/qtune_simulated", tmp_path)
    program.environment["HWLOC_SYNTHETIC"] = "l3:1 core:2 pu:1"
    return program


@pytest.fixture
def faulty(tmp_path):
    return Qtune(BUILD / "tests/tuner/qtune_with_faults", tmp_path)


@pytest.fixture(scope="session")
def ggml():
    folder = os.environ.get("QTUNE_TEST_GGML_DIR")
    if not folder:
        pytest.skip("QTUNE_TEST_GGML_DIR names no folder with a libggml")
    return f"--ggml={folder}"


@pytest.fixture
def hollow_model(tmp_path):
    """Writes a model of any size whose weights are a hole in the file."""

    def write(shape=PRESETS["qwen2.5-1.5b"], format="Q4_K", name="hollow.gguf"):
        path, layout, total = tmp_path / name, FORMATS[format], 0
        writer = gguf.GGUFWriter(path, "llama")
        if shape.experts:
            writer.add_expert_used_count(shape.experts_used)
        for tensor in model_tensors(shape, [format]):
            if tensor.format == format:
                size = math.prod(tensor.dimensions) // layout.block * layout.block_bytes
                writer.add_tensor_info(
                    tensor.name, tensor.dimensions, np.dtype("f4"), size, layout.type_id
                )
                total += size + 32
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        writer.close()
        os.truncate(path, path.stat().st_size + total)
        return path

    return write
