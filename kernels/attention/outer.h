// The micro-tile of `tiles`: a sum of outer products of vectors of rows and single words, which
// are the same word of several cells, or several values of one cell.
//
// An instruction set may bring its own, and then defines TILE_HEIGHT and tile_width too.
#pragma once

#include "kernels/attention/panels.h"

enum { TILE_HEIGHT = 3, MAX_TILE_WIDTH = 8 };

QT_INLINE int tile_width(int height) {
    return REGISTERS >= 32 || height == 1 ? 8 : 4;
}

struct micro_tile {
    vfloat sums[TILE_HEIGHT][MAX_TILE_WIDTH];
};

QT_INLINE void clear_tile(int height, struct micro_tile *tile) {
    QT_UNROLL
    for (int v = 0; v < height; v++) {
        QT_UNROLL
        for (int i = 0; i < tile_width(height); i++)
            tile->sums[v][i] = splat(0);
    }
}

// Vector v is at vectors + v * stride, and word i at words + i * spacing.
QT_INLINE void add_outer_product(int height, struct micro_tile *tile, const float *vectors,
                                 size_t stride, const float *words, int spacing) {
    vfloat rows[TILE_HEIGHT];
    QT_UNROLL
    for (int v = 0; v < height; v++)
        rows[v] = load(vectors + v * stride);
    QT_UNROLL
    for (int i = 0; i < tile_width(height); i++) {
        QT_UNROLL
        for (int v = 0; v < height; v++) {
            vfloat *const sum = &tile->sums[v][i];
#if defined(MULTIPLIES_BY_LANE)
            *sum = add_lane_product(*sum, rows[v], load(words + i / LANES * LANES * spacing),
                                    i % LANES);
#elif defined(MULTIPLIES_BF16)
            *sum = add_bf16_products(*sum, rows[v], load_splat(words + i * spacing));
#else
            *sum = add_product(*sum, rows[v], load_splat(words + i * spacing));
#endif
        }
    }
}

// The same for `steps` vectors in a row, with adjacent words that lie 16 further each time.
QT_INLINE void add_outer_products(int height, struct micro_tile *tile, const float *vectors,
                                  size_t stride, const float *words, int steps) {
    KEEP_LOOP
    do {
        add_outer_product(height, tile, vectors, stride, words, 1);
        vectors += LANES;
        words += QT_MAX_LANES;
    } while (--steps);
}

QT_INLINE void read_tile(int height, struct micro_tile *tile, int v, vfloat sums[MAX_TILE_WIDTH]) {
    QT_UNROLL
    for (int i = 0; i < tile_width(height); i++)
        sums[i] = tile->sums[v][i];
}

QT_INLINE int64_t multiply_at_peak(int rounds) {
    enum { CHAINS = REGISTERS >= 32 ? 24 : 12 };
    vfloat sums[CHAINS], x = splat(0x1p-10f);
    QT_UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = splat((float)i);
    for (int round = 0; round < rounds; round++) {
        __asm__ volatile("" : "+" VECTOR_REGISTER(x));
        QT_UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = add_product(sums[i], x, x);
    }
    QT_UNROLL
    for (int i = 0; i < CHAINS; i++)
        __asm__ volatile("" : : VECTOR_REGISTER(sums[i]));
    return (int64_t)rounds * CHAINS * LANES;
}
