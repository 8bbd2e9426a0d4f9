"""Writes a GGUF model of random weights, a llama or a Qwen3.5 hybrid, or a llama's LoRA adapter.

    random_model.py tiny.gguf --format IQ2_XXS --tied
    random_model.py moe.gguf --format Q4_K,Q6_K --experts 8 --experts-used 2
    random_model.py large.gguf --format Q4_K --preset qwen2.5-1.5b
    random_model.py hybrid.gguf --preset qwen3.5-4b --layers 4
    random_model.py adapter.gguf --lora-rank 4

Several formats are used in turn, matrix by matrix. The tokenizer takes printable ASCII and
newlines only, so that whatever the model writes is valid text.
"""

import argparse
import itertools
import math
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import cast

import gguf
import numpy as np
from random_blocks import FORMATS, random_blocks


@dataclass(frozen=True)
class Shape:
    layers: int = 2
    width: int = 256
    feed_forward: int = 512
    heads: int = 4
    kv_heads: int = 2
    vocabulary: int = 1001  # odd, so that the output matrix has a ragged last panel
    experts: int = 0
    experts_used: int = 0
    tied: bool = False
    # A hybrid has attention in the last layer of each period, and a delta net in the others.
    period: int = 0
    head_size: int = 0  # of a hybrid's attention
    state_size: int = 0
    state_heads: int = 0
    key_heads: int = 0


QWEN35 = {"period": 4, "head_size": 256, "state_size": 128, "key_heads": 16}
PRESETS = {
    "tiny": Shape(),
    "qwen2.5-1.5b": Shape(28, 1536, 8960, 12, 2, 151936, tied=True),
    "moe-1.8b": Shape(10, 2048, 768, 16, 4, 32000, experts=32, experts_used=4),
    "tiny-hybrid": Shape(3, period=3, head_size=64, state_size=64, state_heads=4, key_heads=2),
    "qwen3.5-0.8b": Shape(24, 1024, 3584, 8, 2, 248320, tied=True, **QWEN35, state_heads=16),
    "qwen3.5-4b": Shape(32, 2560, 9216, 16, 4, 248320, tied=True, **QWEN35, state_heads=32),
}

LOGIT_RMS = 2.0  # enough to tell the likely tokens apart
CONVOLUTION_TAPS = 4


@dataclass(frozen=True)
class Tensor:
    name: str
    dimensions: tuple[int, ...]  # the length of a row comes last
    format: str = "F32"
    constant: float | None = None  # in place of random values
    last: float | None = None  # with `constant` as the first, of a geometric series


def layer_matrices(shape: Shape) -> dict[str, tuple[int, ...]]:
    width, hidden = shape.width, shape.feed_forward
    kv_width = width // shape.heads * shape.kv_heads
    stack, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    return {
        "attn_q": (width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, width),
        f"ffn_gate{suffix}": (*stack, hidden, width),
        f"ffn_up{suffix}": (*stack, hidden, width),
        f"ffn_down{suffix}": (*stack, width, hidden),
    }


def hybrid_tensors(shape: Shape, layer: int, turns: Iterator[str]) -> Iterator[Tensor]:
    """What stands before a layer's feed-forward block."""
    width, heads, prefix = shape.width, shape.state_heads, f"blk.{layer}."
    if (layer + 1) % shape.period:
        values = heads * shape.state_size
        channels = values + 2 * shape.key_heads * shape.state_size
        yield Tensor(prefix + "ssm_conv1d.weight", (channels, CONVOLUTION_TAPS))
        yield Tensor(prefix + "ssm_dt.bias", (heads,))
        # The heads range from one that remembers hundreds of tokens to one that forgets at once.
        yield Tensor(prefix + "ssm_a", (heads,), constant=-0.002, last=-16)
        yield Tensor(prefix + "ssm_norm.weight", (shape.state_size,), constant=1)
        matrices = {
            "attn_qkv": (channels, width),
            "attn_gate": (values, width),
            "ssm_alpha": (heads, width),
            "ssm_beta": (heads, width),
            "ssm_out": (width, values),
        }
    else:
        for norm in ("attn_q_norm", "attn_k_norm"):
            yield Tensor(f"{prefix}{norm}.weight", (shape.head_size,), constant=1)
        matrices = {
            "attn_q": (2 * shape.heads * shape.head_size, width),  # with its gate
            "attn_k": (shape.kv_heads * shape.head_size, width),
            "attn_v": (shape.kv_heads * shape.head_size, width),
            "attn_output": (width, shape.heads * shape.head_size),
        }
    for name, dimensions in matrices.items():
        yield Tensor(f"{prefix}{name}.weight", dimensions, next(turns))


def model_tensors(shape: Shape, formats: Sequence[str]) -> Iterator[Tensor]:
    turns = itertools.cycle(formats)
    yield Tensor("token_embd.weight", (shape.vocabulary, shape.width), next(turns))
    for layer in range(shape.layers):
        for norm in ("attn_norm", "post_attention_norm" if shape.period else "ffn_norm"):
            yield Tensor(f"blk.{layer}.{norm}.weight", (shape.width,), constant=1)
        if shape.experts:
            yield Tensor(f"blk.{layer}.ffn_gate_inp.weight", (shape.experts, shape.width))
        if shape.period:
            yield from hybrid_tensors(shape, layer, turns)
        for name, dimensions in layer_matrices(shape).items():
            if not shape.period or name.startswith("ffn_"):
                yield Tensor(f"blk.{layer}.{name}.weight", dimensions, next(turns))
    yield Tensor("output_norm.weight", (shape.width,), constant=LOGIT_RMS)
    if not shape.tied:
        yield Tensor("output.weight", (shape.vocabulary, shape.width), next(turns))


def adapter_tensors(shape: Shape, rank: int) -> Iterator[Tensor]:
    for layer in range(shape.layers):
        for name, (*stack, rows, columns) in layer_matrices(shape).items():
            yield Tensor(f"blk.{layer}.{name}.weight.lora_a", (*stack, rank, columns))
            yield Tensor(f"blk.{layer}.{name}.weight.lora_b", (*stack, rows, rank))


def add_tokenizer(writer: gguf.GGUFWriter, size: int) -> None:
    special = {
        "<unk>": gguf.TokenType.UNKNOWN,
        "<s>": gguf.TokenType.CONTROL,
        "</s>": gguf.TokenType.CONTROL,
        "<0x0A>": gguf.TokenType.BYTE,
    }
    space = "\N{LOWER ONE EIGHTH BLOCK}"
    characters = space + string.ascii_letters + string.digits + string.punctuation
    words = (
        "".join(letters)
        for length in itertools.count(2)
        for letters in itertools.product(string.ascii_lowercase, repeat=length)
    )
    tokens = list(itertools.islice(itertools.chain(special, characters, words), size))
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([-float(rank) for rank in range(size)])
    writer.add_token_types([special.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def write_tensors(writer: gguf.GGUFWriter, tensors: Sequence[Tensor], seed: int) -> None:
    """Writes the header, then makes and writes one tensor at a time."""
    for tensor in tensors:
        weights = math.prod(tensor.dimensions)
        type_id, size = 0, 4 * weights
        if tensor.format != "F32":
            layout = FORMATS[tensor.format]
            if tensor.dimensions[-1] % layout.block:
                raise ValueError(
                    f"{tensor.name}: {tensor.format} needs rows in multiples of {layout.block}"
                )
            type_id, size = layout.type_id, weights // layout.block * layout.block_bytes
        # By number, because the gguf package does not name every format.
        raw_type = cast(gguf.GGMLQuantizationType, type_id)
        writer.add_tensor_info(tensor.name, tensor.dimensions, np.dtype("f4"), size, raw_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    rng = np.random.default_rng(seed)
    for tensor in tensors:
        weights = math.prod(tensor.dimensions)
        rms = tensor.dimensions[-1] ** -0.5  # a product keeps the size of its activations
        if tensor.constant and tensor.last:
            series = np.geomspace(tensor.constant, tensor.last, weights)
            writer.write_tensor_data(series.astype(np.float32))
        elif tensor.constant is not None:
            writer.write_tensor_data(np.full(weights, tensor.constant, np.float32))
        elif tensor.format == "F32":
            writer.write_tensor_data(rng.normal(0, rms, weights).astype(np.float32))
        else:
            writer.write_tensor_data(random_blocks(tensor.format, weights, rms, rng))
    writer.close()


def add_hybrid_keys(writer: gguf.GGUFWriter, shape: Shape) -> None:
    pairs = shape.head_size // 8  # a quarter of a head is rotated
    writer.add_rope_dimension_count(2 * pairs)
    writer.add_rope_dimension_sections([pairs - 2 * (pairs // 3), pairs // 3, pairs // 3, 0])
    writer.add_key_length(shape.head_size)
    writer.add_value_length(shape.head_size)
    writer.add_uint32("qwen35.full_attention_interval", shape.period)
    writer.add_ssm_conv_kernel(CONVOLUTION_TAPS)
    writer.add_ssm_state_size(shape.state_size)
    writer.add_ssm_inner_size(shape.state_heads * shape.state_size)
    writer.add_ssm_time_step_rank(shape.state_heads)
    writer.add_ssm_group_count(shape.key_heads)


def write_model(path: Path, shape: Shape, formats: Sequence[str], seed: int = 0) -> None:
    if shape.period and shape.experts:
        raise ValueError("a hybrid has no experts")
    writer = gguf.GGUFWriter(path, "qwen35" if shape.period else "llama")
    writer.add_name(f"random {','.join(formats)}")
    writer.add_block_count(shape.layers)
    writer.add_context_length(4096)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-6)
    if shape.period:
        add_hybrid_keys(writer, shape)
    else:
        writer.add_rope_dimension_count(shape.width // shape.heads)
    writer.add_vocab_size(shape.vocabulary)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(shape.experts_used)
    add_tokenizer(writer, shape.vocabulary)
    write_tensors(writer, list(model_tensors(shape, formats)), seed)


def write_adapter(path: Path, shape: Shape, rank: int, seed: int = 0) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, rank / 2)
    write_tensors(writer, list(adapter_tensors(shape, rank)), seed)


def format_list(text: str) -> list[str]:
    names = text.upper().split(",")
    if not FORMATS.keys() >= set(names):
        raise argparse.ArgumentTypeError(f"the formats are {', '.join(FORMATS)}")
    return names


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path)
    parser.add_argument("--format", type=format_list, default="Q4_K", help="a comma list")
    parser.add_argument("--preset", choices=PRESETS, default="tiny")
    parser.add_argument("--lora-rank", type=int, help="write an adapter for that shape")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--old-pq2-id", action="store_true", help="number PQ2_0 as 42, as older PrismML forks do"
    )
    overrides = parser.add_argument_group("changes to the preset")
    overrides.add_argument("--tied", action=argparse.BooleanOptionalAction)
    for field in fields(Shape):
        if field.type is int:
            overrides.add_argument("--" + field.name.replace("_", "-"), type=int, metavar="N")
    options = parser.parse_args()

    if options.old_pq2_id:
        FORMATS["PQ2_0"] = replace(FORMATS["PQ2_0"], type_id=FORMATS["Q2_0"].type_id)
    given = {field.name: getattr(options, field.name) for field in fields(Shape)}
    shape = replace(PRESETS[options.preset], **{k: v for k, v in given.items() if v is not None})
    try:
        if options.lora_rank:
            write_adapter(options.output, shape, options.lora_rank, options.seed)
        else:
            write_model(options.output, shape, options.format, options.seed)
    except ValueError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
