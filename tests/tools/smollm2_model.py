"""Writes SmolLM2-Instruct as GGUF files in F16 or llama-quantize's types, and prints their paths.

    smollm2_model.py F16 Q4_K_M Q8_0 --size 360M

The weights are HuggingFaceTB's, from Hugging Face. llama-quantize comes from PATH, and gets no
importance matrix. Every step is cached under $XDG_CACHE_HOME/qtune/smollm2.

Most rows of the two smaller models are not a multiple of 256 long. In their K types,
llama-quantize writes those matrices in formats with blocks of 32.
"""

import json
from pathlib import Path

import gguf
import numpy as np
from conversion import add_bpe_tokenizer, argument_parser, cached, download_text, finish, run
from gguf.utility import SafetensorsLocal
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

SIZES = ("135M", "360M", "1.7B")


def interleave_rotary_pairs(rows: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """RoPE pairs rows that are half a head apart in the checkpoint, and adjacent in llama.cpp."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def add_weights(writer: gguf.GGUFWriter, repository: str, config: dict[str, int]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    checkpoint = Path(hf_hub_download(repository, "model.safetensors"))
    for source, tensor in SafetensorsLocal(checkpoint).tensors.items():
        name = names.get_name(source, try_suffixes=(".weight",))
        if name is None or tensor.dtype != "BF16":
            raise ValueError(f"{repository}: unknown tensor {source} of {tensor.dtype}")
        values = gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16)
        values = values.reshape(tensor.shape)
        if name.endswith("attn_q.weight"):
            values = interleave_rotary_pairs(values, config["num_attention_heads"])
        if name.endswith("attn_k.weight"):
            values = interleave_rotary_pairs(values, config["num_key_value_heads"])
        writer.add_tensor(name, np.ascontiguousarray(values, "f2" if values.ndim == 2 else "f4"))


def convert(repository: str, path: Path) -> None:
    config = json.loads(download_text(repository, "config.json"))
    tokenizer = json.loads(download_text(repository, "tokenizer_config.json"))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(repository.split("/")[1])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_bpe_tokenizer(
        writer, repository, "smollm", set(map(int, tokenizer["added_tokens_decoder"]))
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer["chat_template"])
    add_weights(writer, repository, config)
    finish(writer)


def model(size: str, kind: str) -> Path:
    """SmolLM2 of one of SIZES, in F16 or in a type that llama-quantize names."""

    def make(path: Path) -> None:
        if kind == "F16":
            convert(f"HuggingFaceTB/SmolLM2-{size}-Instruct", path)
        else:
            run("llama-quantize", model(size, "F16"), path, kind)

    return cached("smollm2", f"smollm2-{size}-{kind}.gguf", make)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--size", type=str.upper, choices=SIZES, default=SIZES[0])
    options = parser.parse_args()
    for kind in options.types:
        print(model(options.size, kind), flush=True)


if __name__ == "__main__":
    main()
