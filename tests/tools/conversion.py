"""What the tools that convert a model from Hugging Face to GGUF have in common."""

import argparse
import json
import os
import subprocess
from collections.abc import Callable, Collection
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download


def cached(family: str, name: str, make: Callable[[Path], None]) -> Path:
    """The cache's file `name`. An interrupted `make` leaves nothing under that name."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qtune" / family
    path = folder / name
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"partial-{os.getpid()}-{name}"
        try:
            make(partial)
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)
    return path


def download_text(repository: str, name: str) -> str:
    return Path(hf_hub_download(repository, name)).read_text(encoding="utf-8")


def add_bpe_tokenizer(
    writer: gguf.GGUFWriter, repository: str, pre_tokenizer: str, control_ids: Collection[int]
) -> None:
    ids: dict[str, int] = json.loads(download_text(repository, "vocab.json"))
    _version_line, *merges = download_text(repository, "merges.txt").splitlines()
    normal, control = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(sorted(ids, key=ids.__getitem__))
    writer.add_token_types([control if i in control_ids else normal for i in range(len(ids))])
    writer.add_token_merges(merges)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} exited with {done.returncode}:\n{done.stderr[-2000:]}")


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("types", nargs="+", type=str.upper, metavar="TYPE")
    return parser
