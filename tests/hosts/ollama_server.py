"""An Ollama of the test's own, on loopback, with its store in a folder of the test's."""

import http.client
import json
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from launch import SECONDS_TO_HANG, Launch, free_port


class Ollama:
    def __init__(self, program: Path, launch: Launch) -> None:
        self.program, self.launch, self.port, self.pid = program, launch, free_port(), 0

    def ask(self, path: str, body: object = None) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, SECONDS_TO_HANG)) as server:
            server.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            response = server.getresponse()
            assert response.status == http.HTTPStatus.OK, (response.read(), self.launch.log)
            return json.load(response)

    def is_ready(self) -> bool:
        with suppress(ConnectionError):
            return bool(self.ask("/api/version"))
        return False

    def create(self, name: str, model: Path) -> None:
        recipe = self.launch.folder / "Modelfile"
        recipe.write_text(f"FROM {model}\n")
        command = [self.program, "create", name, "--file", recipe]
        subprocess.run(command, env=self.launch.environment(), check=True, capture_output=True)

    def generate(self, name: str, prompt: str, tokens: int) -> Any:
        options = {"temperature": 0, "repeat_penalty": 1, "num_predict": tokens, "num_thread": 2}
        request = {"model": name, "prompt": prompt, "raw": True, "stream": False}
        request |= {"logprobs": True, "top_logprobs": 20, "options": options | {"num_ctx": 1024}}
        return self.ask("/api/generate", request)


@contextmanager
def ollama_serving(launch: Launch, program: Path, store: Path) -> Iterator[Ollama]:
    server = Ollama(program, launch)
    launch.variables |= {
        "HOME": str(launch.folder),
        "OLLAMA_HOST": f"127.0.0.1:{server.port}",
        "OLLAMA_MODELS": str(store),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_MAX_LOADED_MODELS": "1",
    }
    process = launch.start([program, "serve"])
    try:
        server.pid = process.pid
        launch.wait_until(process, server.is_ready)
        yield server
    finally:
        process.terminate()
        launch.finish(process)
