// Attention in float64, and how far fp32 may be from it. docs/verification.md states the bound.
#include <math.h>
#include <string.h>

#include "kernels/block.h"
#include "kernels/bytes.h"
#include "variants/attention/problem.h"

#define UNIT 0x1p-24 // of fp32 rounding

// Gives each value, and the size of the terms that make it up.
static void read_values(enum qt_cache_type type, const uint8_t *head, int first, int count,
                        double *values, double *sizes) {
    struct qt_block block;
    double scale = 0, min = 0;
    for (int i = 0; i < count; i++) {
        const int index = first + i;
        const uint8_t *at = head + qt_cache_bytes(type, index);
        if (qt_is_quantized(type)) {
            const struct qt_format *f = &qt_formats[qt_cache_formats[type].weight_format];
            if (i == 0 || index % QT_CACHE_BLOCK == 0) {
                qt_decode(f->id, at, QT_CACHE_BLOCK, &block);
                scale = qt_block_scale(f, &block, 0);
                min = qt_block_min(f, &block, 0);
            }
            const double product = scale * qt_value(f, block.codes[index % QT_CACHE_BLOCK]);
            values[i] = product - min;
            sizes[i] = fabs(product) + fabs(min);
        } else {
            values[i] = type == QT_CACHE_F16    ? qt_half_to_float(qt_load16(at))
                        : type == QT_CACHE_BF16 ? qt_float_from_bits((uint32_t)qt_load16(at) << 16)
                                                : qt_float_from_bits(qt_load32(at));
            sizes[i] = fabs(values[i]);
        }
    }
}

static double nearest_bf16(float x) {
    int exponent;
    const double fraction = frexp(x, &exponent);
    return ldexp(nearbyint(fraction * 256) / 256, exponent);
}

static void round_query(enum qt_cache_type k_type, const float *query, int size, double *rounded) {
    if (!qt_is_quantized(k_type)) {
        for (int i = 0; i < size; i++)
            rounded[i] = k_type == QT_CACHE_BF16 ? nearest_bf16(query[i]) : query[i];
        return;
    }
    for (int first = 0; first < size; first += QT_CACHE_BLOCK) {
        float largest = 0;
        for (int i = first; i < first + QT_CACHE_BLOCK; i++)
            largest = fmaxf(largest, fabsf(query[i]));
        for (int i = first; i < first + QT_CACHE_BLOCK; i++)
            rounded[i] = (double)nearbyintf(query[i] * qt_query_factor(largest)) * (largest / 127);
    }
}

struct logit {
    double value, error;
};

static struct logit logit_of(const struct qt_attention_problem *p, const double *query,
                             const uint8_t *key, double bias) {
    double values[QT_MAX_HEAD_SIZE], sizes[QT_MAX_HEAD_SIZE], dot = 0, size = 0;
    read_values(p->k.type, key, 0, p->k.size, values, sizes);
    for (int i = 0; i < p->k.size; i++) {
        dot += query[i] * values[i];
        size += fabs(query[i]) * sizes[i];
    }
    const double score =
        p->softcap ? p->softcap * tanh(p->scale * dot / p->softcap) : p->scale * dot;
    return (struct logit){score + bias, UNIT * ((p->k.size + 8) * fabsf(p->scale) * size +
                                                8 * (fabs(score) + fabs(bias)))};
}

// Sums over the columns, with weights w = exp(logit - top). A weight may be wrong by the factor
// exp(e), where e is the logit's error.
struct sums {
    int count;
    double top;
    double total, least_total, total_error; // of w, w exp(-e) and w (exp(e) - 1)
    struct {
        double value, size, error, largest; // of w v, w |v|, w (exp(e) - 1) |v|; the largest |v|
    } of[QT_MAX_HEAD_SIZE];
};

static void add_column(struct sums *s, struct logit logit, const double *values,
                       const double *sizes) {
    if (logit.value > s->top) {
        const double decay = exp(s->top - logit.value);
        s->top = logit.value;
        s->total *= decay;
        s->least_total *= decay;
        s->total_error *= decay;
        for (int i = 0; i < s->count; i++) {
            s->of[i].value *= decay;
            s->of[i].size *= decay;
            s->of[i].error *= decay;
        }
    }
    const double weight = exp(logit.value - s->top);
    const double error = weight * expm1(fmin(logit.error, 300));
    s->total += weight;
    s->least_total += weight * exp(-fmin(logit.error, 300));
    s->total_error += error;
    for (int i = 0; values && i < s->count; i++) {
        s->of[i].value += weight * values[i];
        s->of[i].size += weight * sizes[i];
        s->of[i].error += error * fabs(values[i]);
        s->of[i].largest = fmax(s->of[i].largest, sizes[i]);
    }
}

void qt_attention_reference(const struct qt_attention_problem *p, int stream, int64_t token,
                            int head, int first, int count, struct qt_expected *expected) {
    double query[QT_MAX_HEAD_SIZE], values[QT_MAX_HEAD_SIZE], sizes[QT_MAX_HEAD_SIZE];
    round_query(p->k.type, qt_query_of(p, stream, token, head), p->k.size, query);
    const uint8_t *k = qt_cache_head(p, &p->k, stream, head);
    const uint8_t *v = qt_cache_head(p, &p->v, stream, head);
    const uint8_t *mask = p->mask.data ? qt_mask_row(p, stream, token, head) : NULL;
    const double slope = qt_attention_slope(p, head);

    struct sums s;
    s.count = count;
    s.top = -INFINITY;
    s.total = s.least_total = s.total_error = 0;
    memset(s.of, 0, count * sizeof s.of[0]);
    double seen = 0;
    for (int64_t column = 0; column < p->columns; column++) {
        const uint16_t bias = mask ? qt_load16(mask + column * sizeof bias) : 0;
        const int64_t cell = qt_cell_of_column(p, stream, column);
        if (bias == QT_MASKED || cell < 0)
            continue;
        seen++;
        read_values(p->v.type, v + cell * p->v.cell_stride, first, count, values, sizes);
        add_column(&s,
                   logit_of(p, query, k + cell * p->k.cell_stride, slope * qt_half_to_float(bias)),
                   values, sizes);
    }
    if (p->sinks && p->sinks[head] != -INFINITY)
        add_column(&s, (struct logit){p->sinks[head], 8 * UNIT * fabsf(p->sinks[head])}, NULL,
                   NULL);

    // A tile's terms are summed in order, and then the tiles, above and below the fraction bar.
    const double tiles = fmin(seen, (double)p->columns / QT_MAX_LANES + 1);
    const double roundings = 32 + 2 * (fmin(seen, QT_TILE_CELLS) + tiles);
    for (int i = 0; i < count; i++) {
        if (seen == 0) {
            expected[i] = (struct qt_expected){0, 0};
            continue;
        }
        const double value = s.of[i].value / s.total;
        const double of_logits = (s.of[i].error + s.total_error * fabs(value)) / s.least_total;
        const double of_sums = roundings * UNIT * s.of[i].size / s.total;
        const double of_underflow = seen * (0x1p-99 * s.of[i].largest + 0x1p-126);
        expected[i] = (struct qt_expected){value, of_logits + of_sums + of_underflow};
    }
}

struct qt_expected qt_attention_expected(const struct qt_attention_problem *p, int64_t index) {
    const int64_t row = index / p->v.size, token = row / p->heads;
    struct qt_expected expected;
    qt_attention_reference(p, (int)(token / p->n), token % p->n, (int)(row % p->heads),
                           (int)(index % p->v.size), 1, &expected);
    return expected;
}
