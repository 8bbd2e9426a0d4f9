#include "variants/matmul/reference.h"

#include "kernels/bytes.h"

#include <math.h>

float qt_round_to_bf16(float x) {
    const uint32_t bits = qt_load32(&x);
    return isnan(x) ? x : qt_float_from_bits((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
}

static struct qt_expected float_product(enum qt_format_id format, const uint8_t *row,
                                        const float *x, int64_t k, bool as_bf16) {
    double sum = 0, size = 0;
    for (int64_t start = 0; start < k; start += QT_SUPERBLOCK) {
        const int count = (int)QT_MIN(k - start, QT_SUPERBLOCK);
        float weights[QT_SUPERBLOCK];
        qt_dequantize(format, row + qt_row_bytes(format, start), count, weights);
        for (int i = 0; i < count; i++) {
            const double activation = as_bf16 ? qt_round_to_bf16(x[start + i]) : x[start + i];
            sum += weights[i] * activation;
            size += fabs(weights[i] * activation);
        }
    }
    return (struct qt_expected){sum, ((double)k + 8) * 0x1p-24 * size};
}

struct qt_expected qt_precise_reference(enum qt_format_id format, const void *row, const float *x,
                                        int64_t k) {
    return float_product(format, row, x, k, false);
}

struct qt_expected qt_matmul_reference(enum qt_format_id format, const void *row, const float *x,
                                       int64_t k) {
    const struct qt_format *f = &qt_formats[format];
    if (f->is_float)
        return float_product(format, row, x, k, format == QT_BF16);
    double sum = 0, size = 0;
    for (int64_t start = 0; start < k; start += QT_SUPERBLOCK) {
        const int weights = (int)QT_MIN(k - start, QT_SUPERBLOCK);
        struct qt_block block;
        int8_t q[QT_SUPERBLOCK];
        double x_scale = 0;
        qt_decode(format, (const uint8_t *)row + qt_row_bytes(format, start), weights, &block);
        for (int first = 0; first < weights; first += 16) {
            if (first % f->activation_block == 0)
                x_scale = qt_quantize_block(x + start + first, f->activation_block, q + first);
            int dot = 0, dot_size = 0, q_sum = 0, q_size = 0;
            for (int i = first; i < first + 16; i++) {
                const int product = qt_value(f, block.codes[i]) * q[i];
                dot += product;
                dot_size += __builtin_abs(product);
                q_sum += q[i];
                q_size += __builtin_abs(q[i]);
            }
            const double scale = qt_block_scale(f, &block, first);
            const double min = qt_block_min(f, &block, first);
            sum += x_scale * (scale * dot - min * q_sum);
            size += x_scale * (fabs(scale) * (dot_size + f->offset * q_size) + fabs(min) * q_size);
        }
    }
    return (struct qt_expected){sum, ((double)k / 16 + 8) * 0x1p-24 * size};
}

bool qt_check_product(const struct qt_matmul_problem *problem, const struct qt_product *product,
                      const void *native, size_t row_stride, int64_t samples,
                      struct qt_mismatch *mismatch) {
    const int64_t m = problem->m, n = product->n;
    const bool all = samples == 0 || samples >= m * n;
    uint64_t state = (uint64_t)(m * n);
    for (int64_t i = 0; i < (all ? m * n : samples); i++) {
        const int64_t corner = (i & 1) * (m - 1) + (i >> 1 & 1) * (n - 1) * m;
        const int64_t at = all ? i : i < 4 ? corner : (int64_t)(qt_random(&state) % (m * n));
        const int64_t row = at % m, column = at / m;
        const float *x = qt_input_column(product, column);
        *mismatch = (struct qt_mismatch){
            row, column, qt_output_column(product, column)[row],
            qt_matmul_reference(problem->format, (const uint8_t *)native + row * row_stride, x,
                                problem->k)};
        if (!(fabs(mismatch->got - mismatch->expected.value) <= mismatch->expected.tolerance))
            return false;
    }
    return true;
}
