// The float kernels of `tiles`, over the micro-tile of outer.h or of the instruction set.
//
// A tile of the cache is packed as floats: [value / 16][cell][value % 16]. Where words
// are multiplied from the lanes of a vector, keys are transposed: [cell / 16][value][cell % 16].
#pragma once

#include "kernels/attention/values.h"

enum { PACKED_STRIDE = QT_TILE_CELLS * QT_MAX_LANES, SCORE_WORDS = QT_TILE_CELLS * LANES };

QT_INLINE size_t packed_offset(unsigned value) {
    return value / QT_MAX_LANES * PACKED_STRIDE + value % QT_MAX_LANES;
}

QT_INLINE void pack_floats(enum qt_cache_type type, const struct qt_cache_tile *tile,
                           float *packed) {
    enum { RUN = QT_CACHE_BLOCK / LANES, AHEAD = 8 };
    const struct qt_cache_tile t = *tile;
    const unsigned pace = qt_prefetch_pace(t.prefetch, t.count);
    for (int cell = 0; cell < round_up(t.count, MAX_TILE_WIDTH); cell++) {
        qt_prefetch_lines(t.prefetch, pace);
        if (cell + AHEAD < t.count)
            qt_prefetch_bytes(t.cells[cell + AHEAD] + t.offset, qt_cache_bytes(type, t.size));
        const uint8_t *head = t.cells[cell] + t.offset;
        float *out = packed + cell * QT_MAX_LANES;
        int index = 0;
        for (; index + QT_CACHE_BLOCK <= t.size; index += QT_CACHE_BLOCK) {
            vfloat values[RUN];
            QT_UNROLL
            for (int i = 0; i < RUN; i++)
                values[i] = load_values(type, head, index, RUN, i);
            QT_UNROLL
            for (int i = 0; i < RUN; i++)
                store(out + index * QT_TILE_CELLS + packed_offset(i * LANES), values[i]);
        }
        for (; !qt_is_quantized(type) && index < t.size; index += LANES)
            store(out + packed_offset(index), load_last_values(type, head, index, t.size));
    }
}

#ifdef MULTIPLIES_BY_LANE
QT_INLINE void pack_transposed(enum qt_cache_type type, const struct qt_cache_tile *tile,
                               float *packed) {
    _Static_assert(LANES == 4, "one vector of each cell makes a square");
    const struct qt_cache_tile t = *tile;
    const unsigned pace = qt_prefetch_pace(t.prefetch, QT_DIV_UP(t.count, LANES));
    for (int first = 0; first < round_up(t.count, MAX_TILE_WIDTH); first += LANES) {
        qt_prefetch_lines(t.prefetch, pace);
        float *out = packed + first / QT_MAX_LANES * t.size * QT_MAX_LANES + first % QT_MAX_LANES;
        for (int index = 0; index < t.size; index += LANES) {
            vfloat square[LANES];
            QT_UNROLL
            for (int i = 0; i < LANES; i++)
                square[i] = load_values(type, t.cells[first + i] + t.offset, index, 1, 0);
            transpose_squares(square);
            QT_UNROLL
            for (int i = 0; i < LANES; i++)
                store(out + (index + i) * QT_MAX_LANES, square[i]);
        }
    }
}
#endif

// `words` is the length of a key: its values, or their pairs.
QT_INLINE void score_vectors(int height, const struct qt_attention_panel *panel, int words) {
    const int width = tile_width(height), count = panel->cache.count;
    const size_t stride = (size_t)panel->query_words * LANES;
    const unsigned pace = qt_prefetch_pace(panel->cache.prefetch, QT_DIV_UP(count, width));
    for (int first = 0; first < count; first += width) {
        qt_prefetch_lines(panel->cache.prefetch, pace);
        struct micro_tile tile;
        clear_tile(height, &tile);
        const float *queries = (const float *)panel->queries, *keys = panel->packed;
#ifdef MULTIPLIES_BY_LANE
        keys += first / QT_MAX_LANES * words * QT_MAX_LANES + first % QT_MAX_LANES;
        add_outer_products(height, &tile, queries, stride, keys, words);
#else
        keys += first * QT_MAX_LANES;
        for (int left = words; left > 0; left -= QT_MAX_LANES, keys += PACKED_STRIDE) {
            const float *word = keys, *const end = keys + QT_MIN(left, QT_MAX_LANES);
            KEEP_LOOP // unrolled, GCC shuffles and spills the sums
                do {
                add_outer_product(height, &tile, queries, stride, word, QT_MAX_LANES);
                queries += LANES;
            }
            while (++word < end)
                ;
        }
#endif
        const vfloat scale = splat(panel->scale);
        float *const scores = panel->scores + first * LANES;
        QT_UNROLL
        for (int v = 0; v < height; v++) {
            vfloat sums[MAX_TILE_WIDTH];
            read_tile(height, &tile, v, sums);
            QT_UNROLL
            for (int i = 0; i < width; i++)
                store(scores + v * SCORE_WORDS + i * LANES, sums[i] * scale);
        }
    }
}

// A tile's products are summed from zero, so that rounding errors grow with the number of tiles
// and not with that of cells.
QT_INLINE void accumulate_vectors(int height, const struct qt_attention_panel *panel) {
    const int width = tile_width(height), count = panel->cache.count, size = panel->cache.size;
    const size_t stride = (size_t)round_up(size, QT_MAX_LANES) * LANES;
    const unsigned pace = qt_prefetch_pace(panel->cache.prefetch, size / width);
    const float *const decays = panel->decays;
    for (int first = 0; first < size; first += width) {
        qt_prefetch_lines(panel->cache.prefetch, pace);
        struct micro_tile tile;
        clear_tile(height, &tile);
        const float *values = (const float *)panel->packed + packed_offset(first);
        add_outer_products(height, &tile, panel->scores, SCORE_WORDS, values, count);
        float *const out = panel->sums + first * LANES;
        QT_UNROLL
        for (int v = 0; v < height; v++) {
            const vfloat decay = load(decays + v * LANES);
            vfloat sums[MAX_TILE_WIDTH];
            read_tile(height, &tile, v, sums);
            float *const at = out + v * stride;
            QT_UNROLL
            for (int i = 0; i < width; i++)
                sums[i] = add_product(sums[i], decay, load(at + i * LANES));
            QT_UNROLL
            for (int i = 0; i < width; i++)
                store(at + i * LANES, sums[i]);
        }
    }
}
