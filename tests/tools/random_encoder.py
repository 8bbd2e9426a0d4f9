"""Writes a BERT model of random weights, which embeds texts or ranks them."""

from collections.abc import Iterator
from pathlib import Path

import gguf
from random_model import Shape, Tensor, add_tokenizer, layer_matrices, write_tensors

POSITIONS = 512


def norm_tensors(name: str, width: int) -> Iterator[Tensor]:
    yield Tensor(f"{name}.weight", (width,), constant=1)
    yield Tensor(f"{name}.bias", (width,), constant=0)


def encoder_tensors(shape: Shape, kind: str, ranks: bool) -> Iterator[Tensor]:
    yield Tensor("token_embd.weight", (shape.vocabulary, shape.width), kind)
    yield Tensor("position_embd.weight", (POSITIONS, shape.width))
    yield from norm_tensors("token_embd_norm", shape.width)
    for layer in range(shape.layers):
        for name, dimensions in layer_matrices(shape).items():
            if name != "ffn_gate":
                yield Tensor(f"blk.{layer}.{name}.weight", dimensions, kind)
        for norm in ("attn_output_norm", "layer_output_norm"):
            yield from norm_tensors(f"blk.{layer}.{norm}", shape.width)
    if ranks:
        yield Tensor("cls.weight", (shape.width, shape.width), kind)
        yield Tensor("cls.output.weight", (1, shape.width))


def write_encoder(path: Path, shape: Shape, kind: str, ranks: bool = False) -> None:
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(shape.layers)
    writer.add_context_length(POSITIONS)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK if ranks else gguf.PoolingType.MEAN)
    writer.add_token_type_count(1)
    add_tokenizer(writer, shape.vocabulary)
    write_tensors(writer, list(encoder_tensors(shape, kind, ranks)), seed=0)
