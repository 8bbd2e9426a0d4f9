// Rounds queries as ggml does: to int8 against a quantized K, and to BF16 against BF16.
#pragma once

#include "kernels/attention/values.h"

enum { BLOCK_VECTORS = QT_CACHE_BLOCK / LANES };

// Gives a block's integers, as floats, and returns their scale.
QT_INLINE float quantize_block(const float *x, vfloat integers[BLOCK_VECTORS]) {
    vfloat sizes = {0};
    QT_UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        sizes = larger(sizes, magnitude(load(x + i * LANES)));
    const float largest = largest_lane(sizes)[0], factor = qt_query_factor(largest);
    QT_UNROLL
    for (int i = 0; i < BLOCK_VECTORS; i++)
        integers[i] = load(x + i * LANES) * factor + ROUNDER - ROUNDER;
    return largest / 127;
}

// A query for kernels that multiply floats: its values, and zeros up to a whole vector.
static inline int float_query_words(int size) {
    return round_up(size, LANES);
}

static inline void pack_float_query(enum qt_cache_type k_type, const float *query, int size,
                                    uint32_t *words) {
    if (qt_is_quantized(k_type)) {
        for (int first = 0; first < size; first += QT_CACHE_BLOCK) {
            vfloat integers[BLOCK_VECTORS];
            const float scale = quantize_block(query + first, integers);
            QT_UNROLL
            for (int i = 0; i < BLOCK_VECTORS; i++)
                store(words + first + i * LANES, integers[i] * scale);
        }
        return;
    }
    for (int i = 0; i < size; i += LANES) {
        const vfloat x = load_last_values(QT_CACHE_F32, (const uint8_t *)query, i, size);
        store(words + i, k_type == QT_CACHE_BF16 ? round_to_bf16(x) : x);
    }
}
