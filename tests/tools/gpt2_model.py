"""Writes GPT-2 as GGUF files in any of llama-quantize's types, and prints their paths.

    gpt2_model.py Q4_K_M IQ3_M Q8_0

The weights are openai-community/gpt2 from Hugging Face. llama-imatrix and llama-quantize come
from PATH. Every step is cached under $XDG_CACHE_HOME/qtune/gpt2.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from conversion import add_bpe_tokenizer, argument_parser, cached, download_text, finish, run
from huggingface_hub import hf_hub_download
from safetensors import safe_open

REPOSITORY = "openai-community/gpt2"
CALIBRATION_TEXT = Path(__file__).with_name("calibration.txt")

# The checkpoint holds these as convolutions, inputs first; ggml wants a row per output.
TRANSPOSED = ("c_attn.weight", "c_proj.weight", "c_fc.weight")
CAUSAL_MASKS = (".attn.bias", ".attn.masked_bias")

# llama-quantize has no type for a dense model in these, but writes them tensor by tensor.
PER_TENSOR = ("MXFP4", "NVFP4")


def add_weights(writer: gguf.GGUFWriter, layers: int) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, layers)
    with safe_open(hf_hub_download(REPOSITORY, "model.safetensors"), "numpy") as checkpoint:
        for source in sorted(checkpoint.keys()):
            if source.endswith(CAUSAL_MASKS):
                continue
            name = names.get_name(source, try_suffixes=(".weight", ".bias"))
            if name is None:
                raise ValueError(f"{REPOSITORY}: unknown tensor {source}")
            values = checkpoint.get_tensor(source)
            if source.endswith(TRANSPOSED):
                values = values.T
            # Position embeddings are added to fp32 activations, so they stay fp32.
            half = values.ndim == 2 and name != "position_embd.weight"
            writer.add_tensor(name, np.ascontiguousarray(values, "f2" if half else "f4"))


def convert(path: Path) -> None:
    config = json.loads(download_text(REPOSITORY, "config.json"))
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_name("GPT-2")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    add_bpe_tokenizer(writer, REPOSITORY, "gpt-2", [config["eos_token_id"]])
    writer.add_bos_token_id(config["eos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    add_weights(writer, config["n_layer"])
    finish(writer)


def unquantized() -> Path:
    return cached("gpt2", "gpt2-F16.gguf", convert)


def importance_matrix() -> Path:
    def measure(path: Path) -> None:
        run("llama-imatrix", "-m", unquantized(), "-f", CALIBRATION_TEXT, "-o", path,
            "-c", "128", "-b", "128", "--no-ppl")  # fmt: skip

    return cached("gpt2", "imatrix.gguf", measure)


def quantized(kind: str) -> Path:
    """GPT-2 in a type that llama-quantize names, such as Q4_K_M, or in one of PER_TENSOR."""

    def quantize(path: Path) -> None:
        overrides = ["--tensor-type", f"blk.*weight={kind}"] if kind in PER_TENSOR else []
        run("llama-quantize", "--imatrix", importance_matrix(), *overrides, unquantized(), path,
            "Q8_0" if overrides else kind)  # fmt: skip

    return cached("gpt2", f"gpt2-{kind}.gguf", quantize)


def main() -> None:
    for kind in argument_parser(__doc__).parse_args().types:
        print(quantized(kind), flush=True)


if __name__ == "__main__":
    main()
