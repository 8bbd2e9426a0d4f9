// The arithmetic of the BF16 instructions, in vectors and in tiles. Whatever MXCSR says, subnormal
// operands count as 0 and subnormal results become 0.
#pragma once

#include "kernels/bytes.h"

static inline float flushed_to_zero(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return qt_float_from_bits(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

static inline float add_bf16_product(float sum, uint32_t a, uint32_t b) {
    return flushed_to_zero(__builtin_fmaf(flushed_to_zero(qt_float_from_bits(a << 16)),
                                          flushed_to_zero(qt_float_from_bits(b << 16)),
                                          flushed_to_zero(sum)));
}

// To nearest, and ties to even. A NaN is made quiet.
static inline uint16_t rounded_to_bf16(uint32_t bits) {
    if ((bits & 0x7fffffff) > 0x7f800000)
        return bits >> 16 | 0x40;
    return bits & 0x7f800000 ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : bits >> 16 & 0x8000;
}
