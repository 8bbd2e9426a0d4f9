"""Random weights in each of the 26 formats, made without quantizing anything.

Any bit pattern is a valid code or sub-scale, so a block is random bytes with chosen float scales.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Format:
    type_id: int
    block: int
    block_bytes: int
    unit_rms: float  # of the weights, when the scale is 1
    scale_at: int = 0  # the byte at which the fp16 scale lies
    min_per_scale: float = 0  # the fp16 after it, chosen to centre the weights


FORMATS = {
    "Q1_0": Format(41, 128, 18, 1),
    "Q2_0": Format(42, 64, 18, 1.2),
    "PQ2_0": Format(142, 128, 34, 1.2),
    "TQ1_0": Format(34, 256, 54, 0.82, scale_at=52),
    "TQ2_0": Format(35, 256, 66, 1.2, scale_at=64),
    "IQ1_S": Format(19, 256, 50, 7.2),
    "IQ1_M": Format(29, 256, 56, 7.2),
    "IQ2_XXS": Format(16, 256, 66, 53),
    "IQ2_XS": Format(17, 256, 74, 56),
    "IQ2_S": Format(22, 256, 82, 57),
    "IQ3_XXS": Format(18, 256, 98, 142),
    "IQ3_S": Format(21, 256, 110, 141),
    "Q2_K": Format(10, 256, 84, 14, scale_at=80, min_per_scale=1.5),
    "Q3_K": Format(11, 256, 110, 43, scale_at=108),
    "Q4_K": Format(12, 256, 144, 260, min_per_scale=7.5),
    "Q5_K": Format(13, 256, 176, 530, min_per_scale=15.5),
    "Q6_K": Format(14, 256, 210, 1360, scale_at=208),
    "IQ4_NL": Format(20, 32, 18, 67),
    "IQ4_XS": Format(23, 256, 136, 1250),
    "MXFP4": Format(39, 32, 17, 5.9),
    "NVFP4": Format(40, 64, 36, 2.9),
    "Q4_0": Format(2, 32, 18, 4.6),
    "Q4_1": Format(3, 32, 20, 4.6, min_per_scale=-7.5),
    "Q5_0": Format(6, 32, 22, 9.2),
    "Q5_1": Format(7, 32, 24, 9.2, min_per_scale=-15.5),
    "Q8_0": Format(8, 32, 34, 74),
}


def set_half_scales(name: str, blocks: Bytes, scale: float, rng: np.random.Generator) -> None:
    layout = FORMATS[name]
    # Both signs, or formats whose values are lopsided would give every row the same bias.
    magnitudes = scale * np.linspace(0.5, 1.5, 128)
    choices = np.concatenate([magnitudes, -magnitudes])
    chosen = rng.integers(0, len(choices), len(blocks), dtype=np.uint8)
    scales = choices.astype(np.float16).view(np.uint16)[chosen]
    words = blocks.view(np.uint16)
    if name == "IQ1_M":  # its scale is spread over the top nibbles of the last four words
        for nibble in range(4):
            words[:, nibble - 4] &= 0x0FFF
            words[:, nibble - 4] |= scales >> (4 * nibble) << 12
        return
    words[:, layout.scale_at // 2] = scales
    if layout.min_per_scale:
        mins = (choices * layout.min_per_scale).astype(np.float16).view(np.uint16)
        words[:, layout.scale_at // 2 + 1] = mins[chosen]


def random_blocks(name: str, weights: int, rms: float, rng: np.random.Generator) -> Bytes:
    """That many weights, with a root mean square near `rms`: one row of bytes per block."""
    layout = FORMATS[name]
    count = weights // layout.block
    size = count * layout.block_bytes
    noise = rng.bit_generator.random_raw(-(-size // 8))
    blocks = noise.view(np.uint8)[:size].reshape(count, layout.block_bytes)

    scale = rms / layout.unit_rms
    if name == "MXFP4":  # a byte e means 2^(e - 128)
        blocks[:, 0] = (blocks[:, 0] & 1) + (128 + int(np.floor(np.log2(scale))))
    elif name == "NVFP4":  # four E4M3 bytes; with no exponent bits, they count in 2^-9
        exponent = int(np.log2(scale) + 7)
        middle = max(8 * exponent, min(round(scale * 512), 8), 2)
        blocks[:, :4] = blocks[:, :4] % 3 + (middle - 1)
    else:
        set_half_scales(name, blocks, scale, rng)
    return blocks
