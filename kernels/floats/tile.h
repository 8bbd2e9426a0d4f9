// Multiplies a panel (panel.h) by a tile of columns (columns.h), as a sum of outer products: a
// word of each column is broadcast and multiplied by the same word of ROWS rows. So an output is
// summed in the order of k, and nothing is summed across lanes.
//
// The including file defines ROWS and COLUMNS, a multiple of 3. With PAIRS, a word is two BF16
// numbers, and the vector layer supplies add_bf16_products.
#pragma once

#include "kernels/floats/columns.h"
#include "kernels/floats/panel.h"

#ifdef PAIRS
#define add_words add_bf16_products
#else
#define PAIRS false
#define add_words add_product
#endif

enum { VECTORS = ROWS / LANES, WORDS = PAIRS ? QT_SUPERBLOCK / 2 : QT_SUPERBLOCK, UNROLLED = 2 };

QT_INLINE void add_outer_product(int columns, vfloat sums[COLUMNS][VECTORS], const float *weights,
                                 const float *x) {
    vfloat rows[VECTORS];
    QT_UNROLL
    for (int v = 0; v < VECTORS; v++)
        rows[v] = in_register(load(weights + v * LANES));
    QT_UNROLL
    for (int c = 0; c < columns; c++) {
        const vfloat activation = PAIRS ? load_splat(x + c * WORDS) : splat(x[c * WORDS]);
        QT_UNROLL
        for (int v = 0; v < VECTORS; v++)
            sums[c][v] = add_words(sums[c][v], rows[v], activation);
    }
}

QT_INLINE void multiply_columns(int columns, const struct qt_job *job) {
    vfloat sums[COLUMNS][VECTORS];
    QT_UNROLL
    for (int i = 0; i < columns * VECTORS; i++)
        sums[i / VECTORS][i % VECTORS] = job->first ? splat(0) : load(job->sums + i * LANES);
    const float *weights = job->panel;
    const uint8_t *ahead = job->ahead;
    for (unsigned word = 0; (int)word * per_word(PAIRS) < job->depth; word += RUN) {
        const float *x = job->activations;
        x += word / WORDS * COLUMNS * WORDS + word % WORDS;
        ahead = prefetch_ahead(ahead, job->ahead_lines, RUN * per_word(PAIRS));
        KEEP_LOOP
        for (const float *end = x + RUN; x < end; x += UNROLLED, weights += UNROLLED * ROWS) {
            QT_UNROLL
            for (int i = 0; i < UNROLLED; i++)
                add_outer_product(columns, sums, weights + i * ROWS, x + i);
        }
    }
    float *const out = job->sums;
    QT_UNROLL
    for (int i = 0; i < columns * VECTORS; i++)
        store(out + i * LANES, sums[i / VECTORS][i % VECTORS]);
}

static void multiply_tile(const struct qt_job *job) {
    WITH_COLUMNS(job->columns, COLUMNS, multiply_columns, job);
}

static void copy_tile(const struct qt_format *f, const float *const *x, int columns, int depth,
                      void *out) {
    (void)f;
    copy_columns(PAIRS, COLUMNS, x, columns, depth, out);
}

static struct qt_kernel tile_kernel(qt_job_fn *unpack, bool reads_rows) {
    return (struct qt_kernel){.rows = ROWS,
                              .columns = COLUMNS,
                              .quantize = copy_tile,
                              .activation_bytes = sizeof(float[COLUMNS][WORDS]),
                              .unpack = unpack,
                              .panel_bytes = sizeof(float[WORDS][ROWS]),
                              .reads_rows = reads_rows,
                              .multiply = multiply_tile};
}

// The tile's multiply-adds without its loads.
QT_INLINE int64_t tile_peak(int rounds) {
    enum { SUMS = COLUMNS * VECTORS };
    const vfloat zero = in_register(splat(0));
    vfloat sums[SUMS];
    QT_UNROLL
    for (int i = 0; i < SUMS; i++)
        sums[i] = in_register(splat((float)i));
    for (int round = 0; round < rounds; round++) {
        QT_UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] = add_words(sums[i], sums[i], zero);
    }
    QT_UNROLL
    for (int i = 1; i < SUMS; i++)
        sums[0] += sums[i];
    volatile float kept = sums[0][0];
    (void)kept;
    return (int64_t)rounds * SUMS * LANES * per_word(PAIRS);
}
