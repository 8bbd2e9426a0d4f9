// Both products of `tiles` on POWER10's matrix engine, in fp32, for the kernels of VSX. This is the
// micro-tile of outer.h on eight accumulators, each of four words by a vector of rows.
#include "kernels/vectors/vsx.h"

#include "kernels/attention/panels.h"

#define MULTIPLIES_BY_LANE

enum { TILE_HEIGHT = 4, MAX_TILE_WIDTH = 8, SQUARES = MAX_TILE_WIDTH / LANES };

typedef __vector unsigned char operand;

QT_INLINE int tile_width(int height) {
    (void)height;
    return MAX_TILE_WIDTH;
}

struct micro_tile {
    __vector_quad squares[TILE_HEIGHT][SQUARES];
};

QT_INLINE void clear_tile(int height, struct micro_tile *tile) {
    QT_UNROLL
    for (int i = 0; i < height * SQUARES; i++)
        __builtin_mma_xxsetaccz(&tile->squares[i / SQUARES][i % SQUARES]);
}

struct step {
    vfloat rows[TILE_HEIGHT], words[SQUARES];
};

QT_INLINE void load_step(int height, const float *vectors, size_t stride, const float *words,
                         int index, struct step *step) {
    QT_UNROLL
    for (int i = 0; i < SQUARES; i++)
        step->words[i] = load(words + index * QT_MAX_LANES + i * LANES);
    QT_UNROLL
    for (int v = 0; v < height; v++)
        step->rows[v] = load(vectors + v * stride + index * LANES);
}

QT_INLINE void multiply_step(int height, struct micro_tile *tile, const struct step *step) {
    QT_UNROLL
    for (int i = 0; i < height * SQUARES; i++)
        __builtin_mma_xvf32gerpp(&tile->squares[i / SQUARES][i % SQUARES],
                                 (operand)step->words[i % SQUARES],
                                 (operand)step->rows[i / SQUARES]);
}

// Each step is loaded before the last one is multiplied, so that no product waits for a load.
QT_INLINE void add_outer_products(int height, struct micro_tile *tile, const float *vectors,
                                  size_t stride, const float *words, int steps) {
    enum { UNROLLED = 4 };
    struct step two[2];
    load_step(height, vectors, stride, words, 0, &two[0]);
    KEEP_LOOP
    for (; steps > UNROLLED; steps -= UNROLLED) {
        QT_UNROLL
        for (int i = 0; i < UNROLLED; i++) {
            load_step(height, vectors, stride, words, i + 1, &two[1 - i % 2]);
            multiply_step(height, tile, &two[i % 2]);
        }
        vectors += UNROLLED * LANES;
        words += UNROLLED * QT_MAX_LANES;
    }
    multiply_step(height, tile, &two[0]);
    KEEP_LOOP
    for (int i = 1; i < steps; i++) {
        load_step(height, vectors, stride, words, i, &two[0]);
        multiply_step(height, tile, &two[0]);
    }
}

QT_INLINE void read_tile(int height, struct micro_tile *tile, int v, vfloat sums[MAX_TILE_WIDTH]) {
    (void)height;
    QT_UNROLL
    for (int i = 0; i < SQUARES; i++)
        __builtin_mma_disassemble_acc(sums + i * LANES, &tile->squares[v][i]);
}

QT_INLINE int64_t multiply_at_peak(int rounds) {
    const struct step zeros = {0};
    struct micro_tile tile;
    clear_tile(TILE_HEIGHT, &tile);
    for (int round = 0; round < rounds; round++)
        multiply_step(TILE_HEIGHT, &tile, &zeros);
    QT_UNROLL
    for (int v = 0; v < TILE_HEIGHT; v++) {
        vfloat sums[MAX_TILE_WIDTH];
        read_tile(TILE_HEIGHT, &tile, v, sums);
        __asm__ volatile("" : : "wa"(sums[0]), "wa"(sums[LANES]));
    }
    return (int64_t)rounds * TILE_HEIGHT * LANES * MAX_TILE_WIDTH;
}

#include "kernels/attention/tile_instances.h"

bool qt_attention_mma(enum qt_cache_type k_type, enum qt_cache_type v_type,
                      struct qt_attention_kernel *kernel) {
    use_float_tiles(k_type, v_type, kernel);
    return true;
}
