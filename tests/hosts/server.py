"""A llama-server of the test's own, on a socket in a private folder."""

import http.client
import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from launch import SECONDS_TO_HANG, Launch

# Long enough for a batch that a BLAS backend would take.
PROMPT = "A tuner measures each kernel on the machine in front of it, and keeps the winners."
GENERATED = 12


class Server:
    def __init__(self, address: str) -> None:
        self.address = address
        self.pid = 0

    def ask(self, path: str, body: object = None) -> Any:
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(SECONDS_TO_HANG)
            channel.connect(self.address)
            connection = http.client.HTTPConnection("localhost")
            connection.sock = channel
            if body is None:
                connection.request("GET", path)
            else:
                connection.request("POST", path, json.dumps(body))
            response = connection.getresponse()
            text = response.read()
        if response.status != http.HTTPStatus.OK:
            raise ConnectionError(f"{path}: {response.status} {text!r}")
        return json.loads(text)

    def is_ready(self) -> bool:
        with suppress(ConnectionError, FileNotFoundError):
            return bool(self.ask("/health"))
        return False

    def complete(self, prompt: str | list[str] | list[int] = PROMPT, **settings: object) -> Any:
        """Greedy tokens, each with the log-probabilities of the likeliest."""
        request = {
            "prompt": prompt,
            "n_predict": GENERATED,
            "temperature": 0,
            "n_probs": 50,
            "ignore_eos": True,
            "cache_prompt": False,
            "return_tokens": True,
        }
        return self.ask("/completion", request | settings)


def spelled_for(folder: Path, options: str) -> str:
    """An older llama-server has two switches in place of --load-mode."""
    if "--load-mode" not in options or b"--load-mode" in subprocess.check_output(
        [folder / "llama-server", "--help"]
    ):
        return options
    return options.replace("--load-mode none", "--no-mmap").replace(
        "--load-mode mmap+mlock", "--mlock"
    )


@contextmanager
def serving(
    launch: Launch, folder: Path, model: Path | None, *options: str | Path
) -> Iterator[Server]:
    """Starts the llama-server in `folder`. It must end well on SIGTERM."""
    with tempfile.TemporaryDirectory() as private:
        server = Server(f"{private}/llama.sock")
        usual = ["--host", server.address, "--ctx-size", "1024", "--threads", "2"]
        named = ["--model", model] if model else []  # without one, it is a router
        process = launch.start([folder / "llama-server", *named, *usual, *options])
        try:
            server.pid = process.pid
            launch.wait_until(process, server.is_ready)
            yield server
        finally:
            process.terminate()
            launch.finish(process)
