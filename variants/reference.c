#include "variants/reference.h"

#include <math.h>
#include <string.h>

uint64_t qt_random(uint64_t *state) {
    // SplitMix64.
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

static bool is_plausible(float scale) {
    return fabsf(scale) >= 0x1p-14f && fabsf(scale) <= 0.25f;
}

static bool has_plausible_scales(const struct qt_format *f, const uint8_t *bytes) {
    struct qt_block block;
    qt_decode(f->id, bytes, f->block, &block);
    return is_plausible(qt_scale_to_float(f, block.scale[0])) &&
           (!f->has_min || is_plausible(qt_half_to_float(block.min[0])));
}

// Draws bytes until they decode well, so it need not know where a format keeps its scales.
static void draw_block(const struct qt_format *f, uint64_t *state, uint8_t *bytes) {
    do {
        for (int i = 0; i < f->block_bytes; i += 8) {
            const uint64_t bits = qt_random(state);
            memcpy(bytes + i, &bits, QT_MIN(8, f->block_bytes - i));
        }
    } while (!has_plausible_scales(f, bytes));
}

void qt_random_weights(enum qt_format_id format, uint64_t *state, void *blocks, int64_t weights) {
    enum { DRAWN = 1024 }; // later blocks are copies of these
    const struct qt_format *f = &qt_formats[format];
    uint8_t *bytes = blocks;
    for (int64_t i = 0; i < weights / f->block; i++) {
        if (i < DRAWN)
            draw_block(f, state, bytes + i * f->block_bytes);
        else
            memcpy(bytes + i * f->block_bytes, bytes + qt_random(state) % DRAWN * f->block_bytes,
                   f->block_bytes);
    }
}

void qt_random_activations(uint64_t *state, float *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        // The sum of eight bytes is close to normal; this scales it to a deviation of about 1.
        uint64_t bits = qt_random(state);
        bits = (bits & 0x00ff00ff00ff00ffu) + (bits >> 8 & 0x00ff00ff00ff00ffu);
        x[i] = (float)((int)(bits * 0x0001000100010001u >> 48) - 1020) * (1 / 209.0f);
    }
}

struct qt_expected qt_reference(enum qt_format_id format, const void *row, const float *x,
                                int64_t k) {
    const struct qt_format *f = &qt_formats[format];
    double sum = 0, size = 0;
    for (int64_t start = 0; start < k; start += QT_STRIP) {
        const int weights = (int)QT_MIN(k - start, QT_STRIP);
        struct qt_block block;
        int8_t q[QT_STRIP];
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

bool qt_check_product(const struct qt_problem *problem, const struct qt_product *product,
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
        *mismatch = (struct qt_mismatch){row, column, qt_output_column(product, column)[row],
                                         qt_reference(problem->format,
                                                      (const uint8_t *)native + row * row_stride, x,
                                                      problem->k)};
        if (!(fabs(mismatch->got - mismatch->expected.value) <= mismatch->expected.tolerance))
            return false;
    }
    return true;
}
