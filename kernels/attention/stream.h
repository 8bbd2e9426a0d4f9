// The float kernels of `stream`. They read the cache in place, a vector of one cell's values at a
// time, and use each vector for all the rows of a panel.
#pragma once

#include "kernels/attention/values.h"

enum { STREAM_HEIGHT = 6, MAX_STREAM_WIDTH = 4 };

// Accumulators for each row: cells in `score`, and vectors of values in `accumulate`.
QT_INLINE int stream_width(int height) {
    return REGISTERS >= 32 || height <= 3 ? 4 : 2;
}

QT_INLINE vfloat load_key(enum qt_cache_type type, const uint8_t *head, int word, int words) {
#ifdef MULTIPLIES_BF16
    (void)type;
    return load_pairs(head + 4 * word, words - word);
#else
    return load_last_values(type, head, word, words);
#endif
}

QT_INLINE void add_key_products(int height, vfloat sums[][MAX_STREAM_WIDTH], const vfloat *keys,
                                const uint32_t *queries, size_t stride) {
    QT_UNROLL
    for (int row = 0; row < height; row++) {
        const vfloat query = in_register(load(queries + row * stride));
        QT_UNROLL
        for (int i = 0; i < stream_width(height); i++) {
#ifdef MULTIPLIES_BF16
            sums[row][i] = add_bf16_products(sums[row][i], keys[i], query);
#else
            sums[row][i] = add_product(sums[row][i], keys[i], query);
#endif
        }
    }
}

QT_INLINE void clear_sums(int height, int width, vfloat sums[][MAX_STREAM_WIDTH]) {
    QT_UNROLL
    for (int row = 0; row < height; row++) {
        QT_UNROLL
        for (int i = 0; i < width; i++)
            sums[row][i] = splat(0);
    }
}

// Each dot product is summed in the lanes of a vector. Those of LANES cells are then reduced
// together, to one vector of scores. `words` is the length of a key: its values, or their pairs.
QT_INLINE void score_rows(int height, enum qt_cache_type type,
                          const struct qt_attention_panel *panel, int words) {
    const int width = stream_width(height), early_levels = width / 2;
    const struct qt_cache_tile t = panel->cache;
    const uint32_t *const queries = panel->queries;
    const size_t stride = panel->query_words;
    struct qt_prefetch prefetch = *panel->prefetch;
    const unsigned pace = qt_prefetch_pace(&prefetch, round_up(t.count, LANES) / width);
    for (int first = 0; first < t.count; first += LANES) {
        vfloat parts[STREAM_HEIGHT][LANES / 2];
        KEEP_LOOP
        for (int part = 0; part < LANES / width; part++) {
            qt_prefetch_lines(&prefetch, pace);
            const uint8_t *heads[MAX_STREAM_WIDTH];
            QT_UNROLL
            for (int i = 0; i < width; i++)
                heads[i] = t.cells[first + part * width + i] + t.offset;
            vfloat sums[STREAM_HEIGHT][MAX_STREAM_WIDTH], keys[MAX_STREAM_WIDTH];
            clear_sums(height, width, sums);
            int word = 0;
            for (; word + LANES <= words; word += LANES) {
                QT_UNROLL
                for (int i = 0; i < width; i++)
                    keys[i] = load_key(type, heads[i], word, word + LANES);
                add_key_products(height, sums, keys, queries + word, stride);
            }
            if (LANES > QT_HEAD_SIZE_STEP && word < words) {
                QT_UNROLL
                for (int i = 0; i < width; i++)
                    keys[i] = load_key(type, heads[i], word, words);
                add_key_products(height, sums, keys, queries + word, stride);
            }
            QT_UNROLL
            for (int row = 0; row < height; row++) {
                QT_UNROLL
                for (int level = 0; level < early_levels; level++)
                    add_neighbours(sums[row], width >> level, level);
                parts[row][part] = sums[row][0];
            }
        }
        QT_UNROLL
        for (int row = 0; row < height; row++) {
            QT_UNROLL
            for (int level = early_levels; level < LEVELS; level++)
                add_neighbours(parts[row], LANES >> level, level);
            store(panel->scores + row * QT_TILE_CELLS + first, parts[row][0] * panel->scale);
        }
    }
    *panel->prefetch = prefetch;
}

enum { CELLS_PER_PREFETCH = 4 };

// Accumulates `width` vectors of values, from `index` on.
QT_INLINE void accumulate_values(int height, int width, enum qt_cache_type type,
                                 const struct qt_attention_panel *panel, int index,
                                 struct qt_prefetch *prefetch, unsigned pace) {
    const struct qt_cache_tile t = panel->cache;
    const float *const weights = panel->scores;
    vfloat sums[STREAM_HEIGHT][MAX_STREAM_WIDTH];
    clear_sums(height, width, sums);
    for (ptrdiff_t first = 0; first < t.count; first += CELLS_PER_PREFETCH) {
        qt_prefetch_lines(prefetch, pace);
        KEEP_LOOP
        for (ptrdiff_t cell = first; cell < first + CELLS_PER_PREFETCH; cell++) {
            vfloat values[MAX_STREAM_WIDTH];
            if (width == 1)
                values[0] = load_last_values(type, t.cells[cell] + t.offset, index, t.size);
            else
                load_values(type, t.cells[cell] + t.offset, index, width, values);
            QT_UNROLL
            for (int row = 0; row < height; row++) {
                const vfloat weight = splat(weights[row * QT_TILE_CELLS + cell]);
                QT_UNROLL
                for (int i = 0; i < width; i++)
                    sums[row][i] = add_product(sums[row][i], weight, values[i]);
            }
        }
    }
    float *const out = panel->sums + index;
    QT_UNROLL
    for (int row = 0; row < height; row++) {
        const vfloat decay = splat(panel->decays[row]);
        QT_UNROLL
        for (int i = 0; i < width; i++) {
            float *at = out + row * round_up(t.size, QT_STRIP) + i * LANES;
            store(at, add_product(sums[row][i], decay, load(at)));
        }
    }
}

QT_INLINE void accumulate_rows(int height, enum qt_cache_type type,
                               const struct qt_attention_panel *panel) {
    const int width = stream_width(height), run = width * LANES, size = panel->cache.size;
    struct qt_prefetch prefetch = *panel->prefetch;
    const int passes = size / run + QT_DIV_UP(size % run, LANES);
    const unsigned pace =
        qt_prefetch_pace(&prefetch, passes * QT_DIV_UP(panel->cache.count, CELLS_PER_PREFETCH));
    int index = 0;
    for (; index + run <= size; index += run)
        accumulate_values(height, width, type, panel, index, &prefetch, pace);
    // A quantized head is whole blocks, and so leaves nothing where a block is whole runs.
    for (; (!qt_is_quantized(type) || run > QT_CACHE_BLOCK) && index < size; index += LANES)
        accumulate_values(height, 1, type, panel, index, &prefetch, pace);
    *panel->prefetch = prefetch;
}
