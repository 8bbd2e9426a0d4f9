// Holds every variant of the registry, on every format that it takes, to the numerical contract.
//
// usage: test_variants [VARIANTS [FORMATS [TESTS]]]   shell patterns; see selection.h
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/kernels/extremes.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/selection.h"
#include "tests/support/unit.h"

enum { MAX_VARIANTS = 256 };

// Ends the trial.
static void run_all_variants(struct trial *trial) {
    const struct qt_matmul_variant *v;
    for (int i = 0; (v = next_variant(trial->format, &i));)
        trial_run(trial, v, 1);
    trial_free(trial);
}

// The largest tile among the variants of a format.
static struct qt_kernel largest_tile(enum qt_format_id format) {
    struct qt_kernel tile = {.rows = QT_TILE_ROWS, .columns = 1};
    const struct qt_matmul_variant *v;
    for (int i = 0; (v = next_variant(format, &i));) {
        tile.rows = QT_MAX(tile.rows, v->kernels[format].rows);
        tile.columns = QT_MAX(tile.columns, v->kernels[format].columns);
    }
    return tile;
}

// Column j is 127 at j alone, so its scale is 1 and its outputs are 127 times the weights at j.
static void one_hot_activations_read_every_weight_back(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_format *f = &qt_formats[format];
        struct trial t = trial_new(format, largest_tile(format).rows, QT_SUPERBLOCK, QT_SUPERBLOCK);
        for (int column = 0; column < t.n; column++) {
            memset(t.x + column * t.x_stride, 0, t.k * sizeof(float));
            t.x[column * t.x_stride + column] = 127;
        }
        for (int row = 0; row < t.m; row++) {
            struct qt_block block;
            qt_decode(format, t.weights[QT_NATIVE] + row * t.row_stride, QT_SUPERBLOCK, &block);
            for (int j = 0; j < QT_SUPERBLOCK; j++) {
                const double scale = qt_block_scale(f, &block, j), min = qt_block_min(f, &block, j);
                const int value = qt_value(f, block.codes[j]);
                const double size = fabs(scale) * (fabs((double)value) + f->offset) + fabs(min);
                t.expected[j * t.m + row] =
                    (struct qt_expected){127 * (scale * value - min), 127 * size * 0x1p-22};
            }
        }
        const struct qt_matmul_variant *v;
        for (int i = 0; (v = next_variant(format, &i));)
            trial_run_part(&t, v, v->kernels[format].rows, t.n);
        trial_free(&t);
    }
}

// Models have subnormal halves, and MXFP4 has exponents that no half holds. Each column is zero
// outside one span, so that no large scale hides a small one.
static void scales_of_every_size_are_exact(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_format *f = &qt_formats[format];
        struct trial t = trial_new(format, WILD_BLOCKS, f->block / f->span, f->block);
        draw_wild_scales(format, t.weights[QT_NATIVE]);
        for (int column = 0; column < t.n; column++) {
            float *x = t.x + column * t.x_stride;
            for (int i = 0; i < t.k; i++)
                x[i] = i / f->span != column ? 0 : i % 16 ? roundf(20 * x[i]) : 127;
        }
        trial_expect(&t);
        for (int i = 0; i < t.m * t.n; i++)
            if (t.expected[i].tolerance > 0x1p100) // the terms come near a float's overflow
                t.expected[i].tolerance = INFINITY;
        run_all_variants(&t);
    }
}

// Kernels have code of their own for a tile that is partly filled.
static void every_count_of_columns_and_of_row_tiles(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_kernel tile = largest_tile(format);
        struct trial t =
            trial_new_spaced(format, tile.rows, tile.columns, QT_MAX(qt_formats[format].block, 64));
        const struct qt_matmul_variant *v;
        trial_expect(&t);
        for (int i = 0; (v = next_variant(format, &i));) {
            const struct qt_kernel *kernel = &v->kernels[format];
            for (int columns = 1; columns <= kernel->columns; columns++)
                trial_run_part(&t, v, kernel->rows, columns);
            for (int rows = kernel->rows - 7; rows > 0; rows -= 8)
                trial_run_part(&t, v, rows, kernel->columns);
        }
        trial_free(&t);
    }
}

// The thread counts go round, so that each variant meets all of 2 to 7.
static void ragged_shapes_give_the_same_bits_on_1_to_7_threads(void **state) {
    (void)state;
    int turns[MAX_VARIANTS] = {0};
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_kernel tile = largest_tile(format);
        const int shapes[][2] = {{tile.rows + 19, tile.columns + 3}, {37, 1}, {1, 2}};
        for (size_t s = 0; s < QT_COUNT(shapes); s++) {
            const int k = QT_MAX(qt_formats[format].block, 64);
            struct trial t = trial_new(format, shapes[s][0], shapes[s][1], k);
            const struct qt_matmul_variant *v;
            trial_expect(&t);
            for (int i = 0; (v = next_variant(format, &i));)
                trial_run_twice(&t, v, 2 + turns[i % MAX_VARIANTS]++ % 6);
            trial_free(&t);
        }
    }
}

static void sixty_four_threads_give_the_same_bits_as_one(void **state) {
    (void)state;
    bool done[MAX_VARIANTS] = {false};
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = trial_new(format, 100, 9, QT_SUPERBLOCK);
        const struct qt_matmul_variant *v;
        bool ready = false;
        for (int i = 0; (v = next_variant(format, &i));) {
            if (done[i % MAX_VARIANTS])
                continue;
            if (!ready)
                trial_expect(&t);
            done[i % MAX_VARIANTS] = ready = true;
            trial_run_twice(&t, v, 64);
        }
        trial_free(&t);
    }
}

static void depths_from_one_block_to_several_panels(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const int block = qt_formats[format].block;
        int panel = QT_SUPERBLOCK;
        const struct qt_matmul_variant *v;
        for (int i = 0; (v = next_variant(format, &i));)
            panel = QT_MAX(panel, v->depth);
        const int depths[] = {block, 96, 576, 768, 896, 2 * panel + block};
        for (size_t d = 0; d < QT_COUNT(depths); d++) {
            if (depths[d] % block != 0)
                continue;
            struct trial t = trial_new(format, d % 2 ? 3 : 17, d % 2 ? 2 : 1, depths[d]);
            trial_expect(&t);
            run_all_variants(&t);
        }
    }
}

// Whole tiles and ragged ones, whose sums a second panel adds to.
static void several_tiles_by_several_panels(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_kernel tile = largest_tile(format);
        struct trial t = trial_new(format, tile.rows + 1, tile.columns + 1,
                                   QT_SUPERBLOCK + qt_formats[format].block);
        const struct qt_matmul_variant *v;
        trial_expect(&t);
        for (int i = 0; (v = next_variant(format, &i));) {
            struct qt_matmul_variant shallow = *v;
            shallow.depth = QT_MIN(v->depth, QT_SUPERBLOCK);
            trial_run_part(&t, &shallow, v->kernels[format].rows + 1,
                           v->kernels[format].columns + 1);
            if (v->depth > QT_SUPERBLOCK) // and two superblocks in one panel
                trial_run_part(&t, v, v->kernels[format].rows, v->kernels[format].columns);
        }
        trial_free(&t);
    }
}

// Rows that each repeat one extreme block.
static struct trial extreme_trial(enum qt_format_id format, int64_t n, int64_t k) {
    static uint8_t blocks[QT_FORMAT_COUNT][EXTREME_COUNT][MAX_BLOCK_BYTES];
    static bool found[QT_FORMAT_COUNT];
    const size_t bytes = qt_formats[format].block_bytes;
    struct trial t = trial_new(format, EXTREME_COUNT, n, k);
    for (int kind = 0; kind < EXTREME_COUNT; kind++) {
        uint8_t *row = t.weights[QT_NATIVE] + kind * t.row_stride;
        if (!found[format])
            make_extreme(format, kind, memcpy(blocks[format][kind], row, bytes));
        for (size_t at = 0; at < t.row_stride; at += bytes)
            memcpy(row + at, blocks[format][kind], bytes);
    }
    found[format] = true;
    return t;
}

// Saturation takes neighbours that are extreme together, as far as a grid has them.
static void the_extreme_blocks_hold_runs_of_their_format_s_largest_value(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_format *f = &qt_formats[format];
        struct trial t = extreme_trial(format, 1, QT_SUPERBLOCK);
        int longest = 0, largest_sub = 0;
        for (int row = 0; row < t.m; row++) {
            struct qt_block block;
            qt_decode(format, t.weights[QT_NATIVE] + row * t.row_stride, QT_SUPERBLOCK, &block);
            for (int i = 0, run = 0; i < QT_SUPERBLOCK; i++) {
                run = abs(qt_value(f, block.codes[i])) == f->max_value ? run + 1 : 0;
                longest = QT_MAX(longest, run);
                if (f->group)
                    largest_sub = QT_MAX(largest_sub, abs(block.sub[i / f->group]));
            }
        }
        if (longest < (f->grid ? 1 : QT_SUPERBLOCK) || largest_sub != f->max_sub)
            fail_msg("%s: a run of %d, sub-scales up to %d", f->name, longest, largest_sub);
        trial_free(&t);
    }
}

static void extreme_codes_by_extreme_activations(void **state) {
    (void)state;
    enum { K = 2 * QT_SUPERBLOCK };
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = extreme_trial(format, 8, K);
        float highest[K], lowest[K];
        qt_dequantize(format, t.weights[QT_NATIVE] + HIGHEST_VALUES * t.row_stride, K, highest);
        qt_dequantize(format, t.weights[QT_NATIVE] + LOWEST_VALUES * t.row_stride, K, lowest);
        for (int i = 0; i < K; i++) {
            const float columns[] = {127,
                                     -127,
                                     0,
                                     i % 2 ? 127 : -127,
                                     3e7f, // sums far beyond a half's range
                                     copysignf(1, highest[i]),
                                     copysignf(1e-12f, lowest[i]),
                                     i % 32 ? (float)(i % 100) + 0.5f : 127}; // ties
            for (int column = 0; column < t.n; column++)
                t.x[column * t.x_stride + i] = columns[column];
        }
        trial_expect(&t);
        run_all_variants(&t);
    }
}

// A kernel may take a shorter path where small activations cannot overflow it. Each superblock here
// is louder than the one before.
static void extreme_codes_by_activations_of_every_loudness(void **state) {
    (void)state;
    static const int levels[] = {16, 31, 47, 48, 63, 66, 67, 80, 95, 96, 112};
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = extreme_trial(format, 1, QT_COUNT(levels) * QT_SUPERBLOCK);
        const int block = qt_formats[format].activation_block;
        for (int i = 0; i < t.k; i++) {
            const int level = levels[i / QT_SUPERBLOCK];
            t.x[i] = (float)(i % block == block - 1 ? 127 : level);
        }
        trial_expect(&t);
        run_all_variants(&t);
    }
}

// One wrong integer among these 256 is far out of tolerance. Where x / scale is all but a tie,
// only the very formula of activation.h gives the reference's integers.
static void quantizers_round_as_the_reference_does(void **state) {
    (void)state;
    static const float peaks[] = {127, -127, 1, -0.3f, 77.7f, -1e-9f, 6e19f, 127.0f / 1024};
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = trial_new(format, 4, QT_COUNT(peaks), QT_SUPERBLOCK);
        const int block = qt_formats[format].activation_block;
        for (int column = 0; column < t.n; column++) {
            float *x = t.x + column * t.x_stride;
            for (int i = 0; i < t.k; i++)
                x[i] = ((float)(i * 37 % 254) - 126.5f) * (peaks[column] / 127);
            for (int start = 0; start < t.k; start += block)
                x[start + (start / block * 5 + column * 29) % block] = peaks[column];
        }
        trial_expect(&t);
        run_all_variants(&t);
    }
}

static void odd_activations_spoil_only_their_column(void **state) {
    (void)state;
    static const float odd[] = {NAN, -INFINITY, -NAN, INFINITY, FLT_MAX};
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = trial_new(format, 2, 2 * QT_COUNT(odd), QT_SUPERBLOCK);
        for (size_t i = 0; i < QT_COUNT(odd); i++)
            t.x[2 * i * t.x_stride + (format * 11 + i * 53) % QT_SUPERBLOCK] = odd[i];
        trial_expect(&t);
        for (int row = 0; row < t.m; row++) // FLT_MAX may overflow
            t.expected[(t.n - 2) * t.m + row].tolerance = INFINITY;
        run_all_variants(&t);
    }
}

// 127 / peak overflows for a tiny peak. The even columns have one tiny block among ordinary ones.
// The odd ones are tiny throughout; there floats underflow, which the bound does not allow for.
static void tiny_activations_do_no_harm(void **state) {
    (void)state;
    static const float sizes[] = {0x1p-148f, 0x1p-128f, 0x1p-122f, 0x1p-119f};
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = trial_new(format, 2, 2 * QT_COUNT(sizes), 2 * QT_SUPERBLOCK);
        for (int column = 0; column < t.n; column++)
            for (int i = 0; i < (column % 2 ? t.k : qt_formats[format].activation_block); i++)
                t.x[column * t.x_stride + i] *= sizes[column / 2];
        trial_expect(&t);
        for (int i = 0; i < t.m * t.n; i++)
            t.expected[i].tolerance += FLT_MIN;
        run_all_variants(&t);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_hot_activations_read_every_weight_back),
        cmocka_unit_test(scales_of_every_size_are_exact),
        cmocka_unit_test(every_count_of_columns_and_of_row_tiles),
        cmocka_unit_test(ragged_shapes_give_the_same_bits_on_1_to_7_threads),
        cmocka_unit_test(sixty_four_threads_give_the_same_bits_as_one),
        cmocka_unit_test(depths_from_one_block_to_several_panels),
        cmocka_unit_test(several_tiles_by_several_panels),
        cmocka_unit_test(the_extreme_blocks_hold_runs_of_their_format_s_largest_value),
        cmocka_unit_test(extreme_codes_by_extreme_activations),
        cmocka_unit_test(extreme_codes_by_activations_of_every_loudness),
        cmocka_unit_test(quantizers_round_as_the_reference_does),
        cmocka_unit_test(odd_activations_spoil_only_their_column),
        cmocka_unit_test(tiny_activations_do_no_harm),
    };
    if (!select_from_arguments(argc, argv, tests, QT_COUNT(tests)))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
