// Variants are held to the reference and its quantizer. This holds those two to the contract's
// words, in plain float64 arithmetic.
#include <float.h>
#include <math.h>
#include <string.h>

#include "tests/kernels/harness.h"
#include "tests/support/unit.h"

static void activations_round_to_nearest_with_a_scale_of_peak_over_127(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int exponent = -118; exponent <= 125; exponent++) {
        for (int count = 32; count <= 256; count *= 8) {
            float x[256], peak = 0;
            int8_t q[256];
            qt_random_activations(&seed, x, count);
            for (int i = 0; i < count; i++) {
                x[i] = ldexpf(x[i], exponent);
                peak = fmaxf(peak, fabsf(x[i]));
            }
            assert_true(qt_quantize_block(x, count, q) == (float)(peak / 127.0));
            // The two float roundings in x * (127 / peak) can move only a near tie.
            for (int i = 0; i < count; i++)
                assert_true(fabs(q[i] - x[i] * 127.0 / peak) <= 0.5 + 127 * 0x1p-23);
        }
    }
}

static void ties_go_to_even_and_the_peak_to_127(void **state) {
    (void)state;
    const float x[32] = {0.5f, 1.5f, 2.5f, -0.5f, -1.5f, 126.5f, 0.50001f, -127, 127};
    const int8_t wanted[32] = {0, 2, 2, 0, -2, 126, 1, -127, 127};
    int8_t q[32];
    assert_true(qt_quantize_block(x, 32, q) == 1);
    assert_memory_equal(q, wanted, sizeof q);
}

static void tiny_blocks_are_zeros_and_others_that_are_not_finite_say_so(void **state) {
    (void)state;
    const float tiny[] = {0, -0.0f, 0x1p-149f, -FLT_MIN, 0x1p-121f}, odd[] = {NAN, -NAN, -INFINITY};
    int8_t q[32];
    for (size_t i = 0; i < QT_COUNT(tiny); i++) {
        assert_true(qt_quantize_block((float[32]){[9] = tiny[i]}, 32, q) < FLT_MIN);
        assert_memory_equal(q, (int8_t[32]){0}, sizeof q);
    }
    for (size_t i = 0; i < QT_COUNT(odd); i++)
        assert_false(isfinite(qt_quantize_block((float[32]){1, odd[i], FLT_MAX}, 32, q)));
}

static void activation_blocks_are_no_longer_than_ggml_s(void **state) {
    (void)state;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        const char *name = qt_formats[format].name;
        const bool by_256 =
            format != QT_IQ4_NL && (strstr(name, "_K") || strstr(name, "IQ") || strstr(name, "TQ"));
        assert_in_range(qt_formats[format].activation_block, 16, by_256 ? 256 : 32);
    }
}

static void the_reference_is_the_product_of_quantized_operands_with_the_stated_bound(void **state) {
    (void)state;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        const struct qt_format *f = &qt_formats[format];
        struct trial t = trial_new(format, 1, 1, 2 * QT_SUPERBLOCK + f->block);
        double sum = 0, size = 0;
        for (int start = 0; start < t.k; start += f->block) {
            struct qt_block block;
            qt_decode(format, t.weights[QT_NATIVE] + qt_row_bytes(format, start), f->block, &block);
            int8_t q[QT_SUPERBLOCK];
            double x_scale = 0;
            for (int i = 0; i < f->block; i++) {
                if (i % f->activation_block == 0)
                    x_scale = qt_quantize_block(t.x + start + i, f->activation_block, q + i);
                const double scale = qt_block_scale(f, &block, i), min = qt_block_min(f, &block, i);
                const double value = qt_value(f, block.codes[i]), x = x_scale * q[i];
                sum += (scale * value - min) * x;
                size += (fabs(scale * value) + fabs(min) + fabs(scale * f->offset)) * fabs(x);
            }
        }
        trial_expect(&t);
        assert_true(fabs(t.expected->value - sum) <= 1e-12 * size);
        assert_true(fabs(t.expected->tolerance / ldexp(((double)t.k / 16 + 8) * size, -24) - 1) <
                    1e-9);
        trial_free(&t);
    }
}

// The tuner's check, which samples, always looks at the corners.
static void the_product_check_finds_one_wrong_output(void **state) {
    (void)state;
    struct trial t = trial_new(QT_Q4_0, 9, 5, 64);
    trial_expect(&t);
    trial_run(&t, qt_matmul_default_variant(t.format, QT_NATIVE, t.n, 0, false), 1);
    const struct qt_product product = {
        NULL, t.n, t.x, t.y, t.x_stride, t.y_stride, .y_first_row = 0};
    const struct qt_matmul_problem problem = {.format = t.format, .m = t.m, .k = t.k};
    const void *weights = t.weights[QT_NATIVE];
    struct qt_mismatch found;
    assert_true(qt_check_product(&problem, &product, weights, t.row_stride, 0, &found));
    for (int at = 0; at < t.m * t.n; at++) {
        const int row = at % t.m, column = at / t.m;
        const bool corner = row % (t.m - 1) == 0 && column % (t.n - 1) == 0;
        float *y = t.y + column * t.y_stride + row;
        const float right = *y;
        *y = at % 3 ? (float)(t.expected[at].value + 1.5 * t.expected[at].tolerance) : NAN;
        assert_false(
            qt_check_product(&problem, &product, weights, t.row_stride, corner ? 4 : 0, &found));
        assert_true(found.row == row && found.column == column);
        *y = right;
    }
    trial_free(&t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_round_to_nearest_with_a_scale_of_peak_over_127),
        cmocka_unit_test(ties_go_to_even_and_the_peak_to_127),
        cmocka_unit_test(tiny_blocks_are_zeros_and_others_that_are_not_finite_say_so),
        cmocka_unit_test(activation_blocks_are_no_longer_than_ggml_s),
        cmocka_unit_test(the_reference_is_the_product_of_quantized_operands_with_the_stated_bound),
        cmocka_unit_test(the_product_check_finds_one_wrong_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
