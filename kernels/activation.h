// How activations become int8. Every quantizer gives these very integers and scales:
//
//     peak  = max |x| over the block, taken on the bit patterns so that a NaN or infinity wins
//     scale = peak / 127
//     q     = x * qt_activation_multiplier(peak), rounded to nearest, ties to even
//
// A block that holds a NaN or an infinity makes its column's outputs non-finite.
#pragma once

#include "kernels/compiler.h"

#include <stdint.h>

// Below this peak 127 / peak could overflow; such a block counts as zeros.
#define QT_SMALLEST_PEAK 0x1p-120f

QT_INLINE float qt_activation_multiplier(float peak) {
    return peak >= QT_SMALLEST_PEAK ? 127.0f / peak : 0.0f;
}

// Quantizes one block of `count` activations and returns its scale.
float qt_quantize_block(const float *x, int count, int8_t *q);
