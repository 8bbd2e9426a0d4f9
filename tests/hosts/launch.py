"""Runs a program as it is, or under `qtune run`, and reads what the hook counted."""

import json
import os
import socket
import sqlite3
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BUILD = Path(os.environ["QTUNE_TEST_BUILD"])
QTUNE = BUILD / "qtune"
SECONDS_TO_HANG = 300

Command = Sequence[str | Path]


def widest_packed_variant() -> str:
    """Whether packs are the default depends on the CPU, so tests of packs force this variant."""
    info = json.loads(subprocess.check_output([QTUNE, "info", "--json"]))
    variants = [
        variant
        for variant in info["variants"]
        if variant["name"].startswith("standard/") and variant["layout"] == "packed"
    ]
    widest = max(reversed(variants), key=lambda v: (len(v["formats"]), len(v["features"])))
    return str(widest["name"])


PACKED = widest_packed_variant()


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def trust(database: Path) -> None:
    """Tests share the machine, and the hook would not use times that were taken on a busy one."""
    with closing(sqlite3.connect(database)) as rows, rows:
        rows.execute("UPDATE race SET busy = 0")


def status_of(pid: int, *flags: str) -> Any:
    """What `qtune status` says. Its exit status must say the same."""
    command = [QTUNE, "status", "--json", *flags, str(pid)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    status = json.loads(done.stdout)
    assert done.returncode == (0 if status["healthy"] else 1)
    return status


@dataclass
class Launch:
    """How to start a program. Its statistics, log and database are in `folder`."""

    folder: Path
    prefix: Command = ()
    variables: dict[str, str] = field(default_factory=dict)

    def environment(self) -> dict[str, str]:
        # QTUNE_ISA and QTUNE_VARIANT stay, so that the suite can be run on other kernels.
        kept = {
            name: value
            for name, value in os.environ.items()
            if name in ("QTUNE_ISA", "QTUNE_VARIANT")
            or not name.startswith(("QTUNE_", "LLAMA_", "OLLAMA_"))
        }
        own = {
            "XDG_DATA_HOME": str(self.folder),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "QTUNE_STATS": str(self.folder / "stats.json"),
            "QTUNE_CHECK": "4",
            # Threads that spin make a busy machine slower still.
            "OMP_WAIT_POLICY": "passive",
            "KMP_BLOCKTIME": "0",
        }
        return kept | own | self.variables

    def start(self, command: Command) -> subprocess.Popen[str]:
        (self.folder / "stats.json").unlink(missing_ok=True)
        with open(self.folder / "log", "w") as log:
            return subprocess.Popen(
                [*self.prefix, *command],
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def finish(self, process: subprocess.Popen[str]) -> str:
        try:
            output, _ = process.communicate(timeout=SECONDS_TO_HANG)
        finally:
            process.kill()
        assert process.returncode == 0, self.log
        return output

    def wait_until(self, process: subprocess.Popen[str], is_ready: Callable[[], object]) -> None:
        deadline = time.monotonic() + SECONDS_TO_HANG
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.02)

    def run(self, *command: str | Path) -> str:
        return self.finish(self.start(command))

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    @property
    def engaged(self) -> bool:
        return (self.folder / "stats.json").exists()

    @property
    def stats(self) -> Any:
        return json.loads((self.folder / "stats.json").read_text())

    def assert_took_products(self) -> None:
        """Each must also have passed QTUNE_CHECK, against the host's dequantizer in float64."""
        stats = self.stats
        assert stats["taken"] > 0, stats
        assert "unsupported" not in stats["handoffs"], stats
        if self.environment()["QTUNE_CHECK"] != "0":
            assert stats["check"]["products"] == stats["taken"], stats
            assert stats["check"]["failures"] == 0, stats
