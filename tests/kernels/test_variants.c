// Holds every variant of the registry, on every format that it takes, to the numerical contract.
//
// usage: test_variants [PATTERN]   only the variants whose names match the shell pattern
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "tests/kernels/extremes.h"
#include "tests/kernels/harness.h"
#include "tests/support/unit.h"

static const char *pattern = "*";

// The next variant after `*index` that is under test and takes the format, or NULL.
static const struct qt_variant *next_variant(enum qt_format_id format, int *index) {
    for (const struct qt_variant *v; (v = qt_variant_at((*index)++));)
        if (qt_variant_applies(v, format, ~0u) && fnmatch(pattern, v->name, 0) == 0)
            return v;
    return NULL;
}

static void run_all_variants(struct trial *trial) {
    const struct qt_variant *v;
    trial_expect(trial);
    for (int i = 0; (v = next_variant(trial->format, &i));)
        trial_run(trial, v, trial->m, 1);
    trial_free(trial);
}

// The largest tile among the variants of a format.
static struct qt_kernel largest_tile(enum qt_format_id format) {
    struct qt_kernel tile = {.rows = QT_TILE_ROWS, .columns = 1};
    const struct qt_variant *v;
    for (int i = 0; (v = next_variant(format, &i));) {
        tile.rows = QT_MAX(tile.rows, v->kernels[format].rows);
        tile.columns = QT_MAX(tile.columns, v->kernels[format].columns);
    }
    return tile;
}

static void the_pattern_matches_a_variant(void **state) {
    (void)state;
    int pairs = 0;
    for (int format = 0; format < QT_FORMAT_COUNT; format++)
        for (int i = 0; next_variant(format, &i);)
            pairs++;
    print_message("%d pairs of variant and format\n", pairs);
    assert_true(pairs > 0);
}

// Column j is 127 at j alone, so its scale is 1 and its outputs are 127 times the weights at j.
static void one_hot_activations_read_every_weight_back(void **state) {
    (void)state;
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        const struct qt_format *f = &qt_formats[format];
        struct trial t = trial_new(format, largest_tile(format).rows, QT_STRIP, QT_STRIP);
        for (int column = 0; column < t.n; column++) {
            memset(t.x + column * t.x_stride, 0, t.k * sizeof(float));
            t.x[column * t.x_stride + column] = 127;
        }
        for (int row = 0; row < t.m; row++) {
            struct qt_block block;
            qt_decode(format, t.weights[QT_NATIVE] + row * t.row_stride, QT_STRIP, &block);
            for (int j = 0; j < QT_STRIP; j++) {
                const double scale = qt_block_scale(f, &block, j), min = qt_block_min(f, &block, j);
                const int value = qt_value(f, block.codes[j]);
                const double size = fabs(scale) * (fabs((double)value) + f->offset) + fabs(min);
                t.expected[j * t.m + row] =
                    (struct qt_expected){127 * (scale * value - min), 127 * size * 0x1p-22};
            }
        }
        const struct qt_variant *v;
        for (int i = 0; (v = next_variant(format, &i));)
            trial_run(&t, v, v->kernels[format].rows, 1);
        trial_free(&t);
    }
}

// The thread counts go round, so that each variant meets all of 2 to 7.
static void ragged_shapes_give_the_same_bits_on_1_to_7_threads(void **state) {
    (void)state;
    int turns[256] = {0};
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        const struct qt_kernel tile = largest_tile(format);
        const int shapes[][2] = {{tile.rows + 19, tile.columns + 3}, {37, 1}, {1, 2}};
        for (size_t s = 0; s < QT_COUNT(shapes); s++) {
            const int k = QT_MAX(qt_formats[format].block, 64);
            struct trial t = trial_new(format, shapes[s][0], shapes[s][1], k);
            const struct qt_variant *v;
            trial_expect(&t);
            for (int i = 0; (v = next_variant(format, &i));)
                trial_run_twice(&t, v, 2 + (turns[i % 256]++ + format / 2) % 6);
            trial_free(&t);
        }
    }
}

static void sixty_four_threads_give_the_same_bits_as_one(void **state) {
    (void)state;
    bool done[256] = {false};
    for (int format = QT_FORMAT_COUNT - 1; format >= 0; format--) {
        struct trial t = trial_new(format, 100, 9, QT_STRIP);
        const struct qt_variant *v;
        bool ready = false;
        for (int i = 0; (v = next_variant(format, &i));) {
            if (done[i % 256])
                continue;
            if (!ready)
                trial_expect(&t);
            done[i % 256] = ready = true;
            trial_run_twice(&t, v, 64);
        }
        trial_free(&t);
    }
}

static void depths_from_one_block_to_several_slabs(void **state) {
    (void)state;
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        const int block = qt_formats[format].block;
        int slab = QT_STRIP;
        const struct qt_variant *v;
        for (int i = 0; (v = next_variant(format, &i));)
            slab = QT_MAX(slab, v->depth);
        const int depths[] = {block, 96, 576, 768, 896, 2 * slab + block};
        for (size_t d = 0; d < QT_COUNT(depths); d++) {
            if (depths[d] % block != 0)
                continue;
            struct trial t = trial_new(format, d % 2 ? 3 : 17, d % 2 ? 2 : 1, depths[d]);
            run_all_variants(&t);
        }
    }
}

// Rows that each repeat one extreme block.
static struct trial extreme_trial(enum qt_format_id format, int64_t n, int64_t k) {
    static uint8_t blocks[QT_FORMAT_COUNT][EXTREME_COUNT][256];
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

static void extreme_codes_by_extreme_activations(void **state) {
    (void)state;
    enum { K = 2 * QT_STRIP };
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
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
        run_all_variants(&t);
    }
}

// A kernel may take a shorter path where small activations cannot overflow it. Each strip here is
// louder than the one before.
static void extreme_codes_by_activations_of_every_loudness(void **state) {
    (void)state;
    static const int levels[] = {16, 31, 47, 48, 63, 66, 67, 80, 95, 96, 112};
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        struct trial t = extreme_trial(format, 1, QT_COUNT(levels) * QT_STRIP);
        const int block = qt_formats[format].activation_block;
        for (int i = 0; i < t.k; i++) {
            const int level = levels[i / QT_STRIP];
            t.x[i] = (float)(i % block == block - 1 ? 127 : level);
        }
        run_all_variants(&t);
    }
}

static void non_finite_activations_spoil_only_their_column(void **state) {
    (void)state;
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        struct trial t = trial_new(format, 2, 4, QT_STRIP);
        t.x[5] = NAN;
        t.x[2 * t.x_stride + 200] = -INFINITY;
        run_all_variants(&t);
    }
}

int main(int argc, char **argv) {
    if (argc > 1)
        pattern = argv[1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_pattern_matches_a_variant),
        cmocka_unit_test(one_hot_activations_read_every_weight_back),
        cmocka_unit_test(ragged_shapes_give_the_same_bits_on_1_to_7_threads),
        cmocka_unit_test(sixty_four_threads_give_the_same_bits_as_one),
        cmocka_unit_test(depths_from_one_block_to_several_slabs),
        cmocka_unit_test(extreme_codes_by_extreme_activations),
        cmocka_unit_test(extreme_codes_by_activations_of_every_loudness),
        cmocka_unit_test(non_finite_activations_spoil_only_their_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
