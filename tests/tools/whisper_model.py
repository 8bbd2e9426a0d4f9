"""Writes Whisper tiny for whisper.cpp in F16 or whisper-quantize's types, and prints the paths.

    whisper_model.py F16 Q5_0

The weights are openai/whisper-tiny from Hugging Face. whisper-quantize comes from PATH. Every step
is cached under $XDG_CACHE_HOME/qtune/whisper.
"""

import json
import re
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from conversion import argument_parser, cached, download_text, run
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import safe_open

REPOSITORY = "openai/whisper-tiny"
HEADER = (
    *("vocab_size", "max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"),
    "num_mel_bins",
)
SAMPLE_RATE, WINDOW = 16000, 400

# From the checkpoint's names to whisper.cpp's, in this order.
RENAMINGS = {
    r"^model\.": "",
    r"\.layers\.": ".blocks.",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    r"encoder\.layer_norm": "encoder.ln_post",
    "layer_norm": "ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def write_integers(file: BinaryIO, *values: int) -> None:
    file.write(struct.pack(f"<{len(values)}i", *values))


def mel_filters(count: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, count + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE)
    corners = (edges[i : i + 3] for i in range(count))
    return np.array([np.interp(bins, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners], "<f4")


def write_vocabulary(file: BinaryIO) -> None:
    """The checkpoint spells each unprintable byte as a character from U+0100 up."""
    printable = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
    others = [byte for byte in range(256) if byte not in printable]
    spelled = {0x100 + i: byte for i, byte in enumerate(others)}
    ids: dict[str, int] = json.loads(download_text(REPOSITORY, "vocab.json"))
    write_integers(file, len(ids))
    for token in sorted(ids, key=ids.__getitem__):
        write_integers(file, len(token))
        file.write(token.translate(spelled).encode("latin-1"))


def write_tensor(file: BinaryIO, name: str, values: NDArray[np.float32]) -> None:
    for old, new in RENAMINGS.items():
        name = re.sub(old, new, name)
    half = values.ndim > 1 and name.endswith(".weight")
    if re.search(r"conv\d\.bias", name):
        values = values.reshape(-1, 1)
    write_integers(file, values.ndim, len(name), int(half), *reversed(values.shape))
    file.write(name.encode() + values.astype("<f2" if half else "<f4").tobytes())


def convert(path: Path) -> None:
    config = json.loads(download_text(REPOSITORY, "config.json"))
    filters = mel_filters(config["num_mel_bins"])
    checkpoint = hf_hub_download(REPOSITORY, "model.safetensors")
    with path.open("wb") as file, safe_open(checkpoint, "numpy") as tensors:
        file.write(b"lmgg")
        write_integers(file, *(config[key] for key in HEADER), 1)  # mostly F16
        write_integers(file, *filters.shape)
        file.write(filters.tobytes())
        write_vocabulary(file)
        for name in sorted(tensors.keys()):
            write_tensor(file, name, tensors.get_tensor(name))


def model(kind: str, quantize: str | Path = "whisper-quantize") -> Path:
    def make(path: Path) -> None:
        if kind == "F16":
            convert(path)
        else:
            run(quantize, model("F16"), path, kind.lower())

    return cached("whisper", f"whisper-tiny-{kind}.bin", make)


def main() -> None:
    for kind in argument_parser(__doc__).parse_args().types:
        print(model(kind), flush=True)


if __name__ == "__main__":
    main()
