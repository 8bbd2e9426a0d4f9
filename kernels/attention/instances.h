// A whole kernel, for the vector unit whose header comes first.
#pragma once

#include "kernels/attention/integers.h"
#include "kernels/attention/outer.h"
#include "kernels/attention/softmax.h"
#include "kernels/attention/stream.h"
#include "kernels/attention/tile_instances.h"

static uint32_t scan_mask(const void *mask, int runs, uint64_t *seen, size_t stride) {
    uint32_t biased = 0;
    for (int run = 0; run < runs; run++) {
        const uint8_t *halves = (const uint8_t *)mask + run * QT_TILE_CELLS * sizeof(uint16_t);
        const uint64_t zeros = equal_halves(halves, 0);
        const uint64_t masked = zeros == UINT64_MAX ? 0 : equal_halves(halves, QT_MASKED);
        seen[run * stride] |= ~masked;
        biased |= (uint32_t)((zeros | masked) != UINT64_MAX) << run;
    }
    return biased;
}

static void convert_mask(const uint16_t halves[QT_TILE_CELLS], float floats[QT_TILE_CELLS]) {
    for (int i = 0; i < QT_TILE_CELLS; i += LANES)
        store(floats + i, load_halves(halves + i));
}

static void transpose(const uint8_t *const *rows, int words, void *out, size_t stride) {
    for (int first = 0; first < words; first += 4) {
        vfloat columns[4];
        load_transposed(rows, first * sizeof(float), columns);
        QT_UNROLL
        for (int i = 0; i < 4; i++)
            store((float *)out + (first + i) * stride, columns[i]);
    }
}

// The sum starts at +0, so that no result is -0: that could depend on which tiles were skipped.
static void combine(const float *rows, size_t stride, const float *weights, int count, int size,
                    float *out) {
    for (int index = 0; index < size; index += LANES) {
        vfloat sum = {0};
        for (int i = 0; i < count; i++)
            sum = add_product(sum, splat(weights[i]), load(rows + i * stride + index));
        if (is_short(index, size))
            memcpy(out + index, &sum, sizeof sum / 2);
        else
            store(out + index, sum);
    }
}

// clang-format off
#define SCORER(type, ...) \
    static void score_stream_##type(const struct qt_attention_panel *panel) { \
        WITH_HEIGHT(panel->height, STREAM_HEIGHT, score_rows, QT_CACHE_##type, panel, panel->cache.size); \
    }
#define ACCUMULATOR(type, ...) \
    static void accumulate_stream_##type(const struct qt_attention_panel *panel) { \
        WITH_HEIGHT(panel->height, STREAM_HEIGHT, accumulate_rows, QT_CACHE_##type, panel); \
    }
#define SCORER_ROW(type, ...) score_stream_##type,
#define ACCUMULATOR_ROW(type, ...) accumulate_stream_##type,
QT_FLOAT_CACHES(SCORER)
QT_CACHES(ACCUMULATOR)
// clang-format on

QT_INLINE bool fill_kernel(enum qt_cache_type k_type, enum qt_cache_type v_type,
                           struct qt_attention_kernel *kernel) {
    static qt_attention_panel_fn *const scorers[] = {QT_FLOAT_CACHES(SCORER_ROW)};
    static qt_attention_panel_fn *const accumulators[] = {QT_CACHES(ACCUMULATOR_ROW)};
    *kernel = (struct qt_attention_kernel){
        .lanes = LANES,
        .tiles = {.softmax = softmax_of_vector},
        .stream = {.max_height = STREAM_HEIGHT,
                   .accumulate = accumulators[v_type],
                   .softmax = softmax_of_row},
        .scan_mask = scan_mask,
        .convert_mask = convert_mask,
        .cap_scores = cap_scores,
        .transpose = transpose,
        .combine = combine,
    };
    use_float_tiles(k_type, v_type, kernel);
    if (!use_integers(k_type, kernel))
        kernel->stream.score = scorers[k_type];
    return true;
}
