// Holds the variants that multiply in floating point to the numerical contract: those of the float
// formats, and the precise ones of the quantized formats.
//
// usage: test_floats [VARIANTS [FORMATS [TESTS]]]   shell patterns; see selection.h
#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/bytes.h"
#include "tests/kernels/extremes.h"
#include "tests/kernels/harness.h"
#include "tests/kernels/selection.h"

typedef void subject_fn(const struct qt_matmul_variant *v, enum qt_format_id format);

enum formats { EVERY_FORMAT, FLOAT_FORMATS, FLOATS_AND_ONE_QUANTIZED };

// The precise kernels differ between formats only in unpacking, so for most tests one will do.
static void for_each_subject(enum formats formats, subject_fn *test) {
    bool had_quantized = formats == FLOAT_FORMATS;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        if (!qt_formats[format].is_float && had_quantized)
            continue;
        had_quantized |= formats != EVERY_FORMAT;
        const struct qt_matmul_variant *v;
        for (int i = 0; (v = next_variant(format, &i));)
            test(v, format);
    }
}

#define TEST(name, formats)                                                                        \
    static subject_fn name##_of;                                                                   \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        for_each_subject(formats, name##_of);                                                      \
    }                                                                                              \
    static void name##_of(const struct qt_matmul_variant *v, enum qt_format_id format)

// The least depth from `k` on that the format allows.
static int depth_from(enum qt_format_id format, int k) {
    return QT_DIV_UP(k, qt_formats[format].block) * qt_formats[format].block;
}

static void expect_of(struct trial *t, const struct qt_matmul_variant *v) {
    t->precise = v->candidate.precise;
    trial_expect(t);
}

static void run_and_free(struct trial *t, const struct qt_matmul_variant *v) {
    trial_run(t, v, 1);
    trial_free(t);
}

// An output with one term is that product, rounded once.
static void expect_exactly(struct trial *t, const struct qt_matmul_variant *v) {
    expect_of(t, v);
    for (int i = 0; i < t->m * t->n; i++)
        t->expected[i] = (struct qt_expected){(float)t->expected[i].value, 0};
}

// Column j is 1 at depth j alone.
TEST(one_hot_activations_read_every_weight_back, EVERY_FORMAT) {
    const struct qt_kernel *kernel = &v->kernels[format];
    struct trial t = trial_new(format, kernel->rows, QT_SUPERBLOCK, QT_SUPERBLOCK);
    for (int column = 0; column < t.n; column++) {
        memset(t.x + column * t.x_stride, 0, t.k * sizeof(float));
        t.x[column * t.x_stride + column] = 1;
    }
    for (int row = 0; row < t.m; row++) {
        float weights[QT_SUPERBLOCK];
        qt_dequantize(format, t.weights[QT_NATIVE] + row * t.row_stride, t.k, weights);
        for (int j = 0; j < t.k; j++)
            t.expected[j * t.m + row] = (struct qt_expected){weights[j], 0};
    }
    run_and_free(&t, v);
}

// Each row holds one number, among zeros: all of F8_E4M3, and in the other formats every sign and
// exponent with three fractions. They take turns at each place of a run and of a run's remainder.
TEST(every_kind_of_number_is_read_back, FLOAT_FORMATS) {
    const int bytes = qt_formats[format].block_bytes;
    struct trial t = trial_new(format, bytes == 1 ? 256 : 1536, 1, 35);
    memset(t.weights[QT_NATIVE], 0, t.m * t.row_stride);
    for (uint32_t row = 0; row < t.m; row++) {
        static const uint32_t fractions[] = {0, 0x10001, 0x7fffff};
        uint32_t bits = bytes == 1 ? row : (row / 3 << 23 | fractions[row % 3]) >> (32 - 8 * bytes);
        if (!v->candidate.precise && !(bits & 0x7f80)) // BF16 instructions flush subnormals
            bits &= 0x8000;
        memcpy(t.weights[QT_NATIVE] + row * t.row_stride + row % t.k * bytes, &bits, bytes);
    }
    for (int i = 0; i < t.k; i++)
        t.x[i] = 1;
    expect_exactly(&t, v);
    run_and_free(&t, v);
}

// Row r is 1 at depth r alone, so the outputs are the activations as the variant rounds them.
TEST(activations_are_rounded_to_bf16_or_not_at_all, FLOAT_FORMATS) {
    static const uint32_t one[] = {
        [QT_F16] = 0x3c00, [QT_BF16] = 0x3f80, [QT_F32] = 0x3f800000, [QT_F8_E4M3] = 0x38};
    static const uint32_t endings[] = {0x08000, 0x18000, 0x07fff, 0x08001, 0x7fffff};
    const int bytes = qt_formats[format].block_bytes;
    struct trial t = trial_new(format, 70, 3, 70);
    memset(t.weights[QT_NATIVE], 0, t.m * t.row_stride);
    for (int i = 0; i < t.k; i++) {
        memcpy(t.weights[QT_NATIVE] + i * (t.row_stride + bytes), &one[format], bytes);
        t.x[i] = qt_float_from_bits((uint32_t)i << 31 | (90u + i) << 23 | endings[i % 5]);
    }
    expect_exactly(&t, v);
    assert_true(t.expected[0].value == (v->candidate.precise ? 0x1.01p-37 : 0x1p-37));
    run_and_free(&t, v);
}

// Each column is zero outside one span, so that no large scale hides a small one.
TEST(scales_of_every_size_are_exact, EVERY_FORMAT) {
    const struct qt_format *f = &qt_formats[format];
    if (f->is_float)
        return;
    struct trial t = trial_new(format, WILD_BLOCKS, f->block / f->span, f->block);
    draw_wild_scales(format, t.weights[QT_NATIVE]);
    for (int column = 0; column < t.n; column++) {
        float *x = t.x + column * t.x_stride;
        for (int i = 0; i < t.k; i++)
            x[i] = i / f->span == column ? roundf(20 * x[i]) : 0;
    }
    expect_of(&t, v);
    for (int i = 0; i < t.m * t.n; i++)
        if (t.expected[i].tolerance > 0x1p100) // the terms come near a float's overflow
            t.expected[i].tolerance = INFINITY;
    run_and_free(&t, v);
}

TEST(every_count_of_columns_and_of_rows, FLOATS_AND_ONE_QUANTIZED) {
    const struct qt_kernel *kernel = &v->kernels[format];
    struct trial t =
        trial_new_spaced(format, kernel->rows, kernel->columns, depth_from(format, 45));
    expect_of(&t, v);
    for (int columns = 1; columns <= kernel->columns; columns++)
        trial_run_part(&t, v, kernel->rows, columns);
    for (int rows = 1; rows < kernel->rows; rows++)
        trial_run_part(&t, v, rows, kernel->columns);
    trial_free(&t);
}

// Rows and columns end at a guard page after every number of bytes that a vector could overshoot.
TEST(every_depth_up_to_two_runs, FLOAT_FORMATS) {
    for (int k = 1; k <= 66; k++) {
        struct trial t = trial_new(format, 2, 1 + k % 2, k);
        expect_of(&t, v);
        run_and_free(&t, v);
    }
}

TEST(several_tiles_by_several_panels, EVERY_FORMAT) {
    const struct qt_kernel *kernel = &v->kernels[format];
    struct qt_matmul_variant shallow = *v;
    shallow.depth = QT_MIN(v->depth, 2 * QT_SUPERBLOCK);
    const int columns = qt_formats[format].is_float ? kernel->columns + 1 : 1;
    struct trial t = trial_new(format, kernel->rows + 1, columns, depth_from(format, 837));
    expect_of(&t, v);
    run_and_free(&t, &shallow);
}

TEST(rows_deeper_than_two_panels, FLOATS_AND_ONE_QUANTIZED) {
    struct trial t = trial_new(format, 3, 2, depth_from(format, 2 * QT_MAX(v->depth, 1024) + 1));
    expect_of(&t, v);
    run_and_free(&t, v);
}

TEST(ragged_shapes_give_the_same_bits_on_any_number_of_threads, FLOATS_AND_ONE_QUANTIZED) {
    static int turn;
    const struct qt_kernel *kernel = &v->kernels[format];
    const int shapes[][2] = {{kernel->rows + 19, 3 * kernel->columns + 1}, {37, 1}, {1, 2}};
    for (size_t s = 0; s < QT_COUNT(shapes); s++) {
        struct trial t = trial_new(format, shapes[s][0], shapes[s][1], depth_from(format, 77));
        expect_of(&t, v);
        trial_run_twice(&t, v, 2 + turn++ % 7);
        if (format == QT_BF16 && s == 0)
            trial_run_twice(&t, v, 64);
        trial_free(&t);
    }
}

// The last is a NaN that the carry of a careless rounding to BF16 would turn into zero.
TEST(odd_activations_spoil_only_their_column, FLOATS_AND_ONE_QUANTIZED) {
    const float odd[] = {NAN, -INFINITY, -NAN, INFINITY, qt_float_from_bits(0x7fffffff)};
    struct trial t = trial_new(format, 3, 2 * QT_COUNT(odd), depth_from(format, 75));
    for (size_t i = 0; i < QT_COUNT(odd); i++)
        t.x[2 * i * t.x_stride + (t.k - 1 + i * 53) % t.k] = odd[i];
    expect_of(&t, v);
    run_and_free(&t, v);
}

// The NaNs stand at the ends of rows, where a neighbour's padding could pick them up.
TEST(a_weight_that_is_no_number_spoils_only_its_row, FLOAT_FORMATS) {
    const int bytes = qt_formats[format].block_bytes;
    struct trial t = trial_new(format, 6, 3, 37);
    memset(t.weights[QT_NATIVE] + t.row_stride, 0xff, bytes);
    memset(t.weights[QT_NATIVE] + 4 * t.row_stride - bytes, 0xff, bytes);
    expect_of(&t, v);
    assert_true(isnan(t.expected[1].value) && isfinite(t.expected[2].value));
    run_and_free(&t, v);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_hot_activations_read_every_weight_back),
        cmocka_unit_test(every_kind_of_number_is_read_back),
        cmocka_unit_test(activations_are_rounded_to_bf16_or_not_at_all),
        cmocka_unit_test(scales_of_every_size_are_exact),
        cmocka_unit_test(every_count_of_columns_and_of_rows),
        cmocka_unit_test(every_depth_up_to_two_runs),
        cmocka_unit_test(several_tiles_by_several_panels),
        cmocka_unit_test(rows_deeper_than_two_panels),
        cmocka_unit_test(ragged_shapes_give_the_same_bits_on_any_number_of_threads),
        cmocka_unit_test(odd_activations_spoil_only_their_column),
        cmocka_unit_test(a_weight_that_is_no_number_spoils_only_its_row),
    };
    select_floating_point();
    if (!select_from_arguments(argc, argv, tests, QT_COUNT(tests)))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
