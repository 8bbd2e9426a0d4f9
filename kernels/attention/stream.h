// The float kernels of `stream`. They read the cache in place, a vector of one cell's values at a
// time, and use each vector for all the rows of a panel.
#pragma once

#include "kernels/attention/values.h"

enum { MAX_STREAM_WIDTH = 4 };

// Accumulators for each row: cells in `score`, and vectors of values in `accumulate`. Three rows of
// four fill 16 registers, and leave none for unpacking short codes.
QT_INLINE int stream_width(int height, enum qt_cache_type type) {
    const bool has_short_codes = qt_is_quantized(type) && block_format(type)->code_bits < 8;
    return height <= (has_short_codes ? 2 : 3) || REGISTERS >= 32 ? 4 : 2;
}

struct product {
    int row, column;
};

// A step's products are visited with the longer side outermost, and each operand is loaded just
// before its first. So only the shorter side needs registers throughout.
QT_INLINE struct product product_at(int height, int width, int index) {
    return height < width ? (struct product){index % height, index / height}
                          : (struct product){index / width, index % width};
}

QT_INLINE vfloat load_key(enum qt_cache_type type, const uint8_t *head, int word, int words) {
#ifdef MULTIPLIES_BF16
    (void)type;
    return load_pairs(head + 4 * word, words - word);
#else
    return load_last_values(type, head, word, words);
#endif
}

QT_INLINE void add_key_products(int height, enum qt_cache_type type,
                                vfloat sums[][MAX_STREAM_WIDTH], const uint8_t *const *heads,
                                const uint32_t *queries, size_t stride, int word, int words) {
    const int width = stream_width(height, type);
    vfloat rows[STREAM_HEIGHT] = {0}, keys[MAX_STREAM_WIDTH] = {0};
    QT_UNROLL
    for (int i = 0; i < height * width; i++) {
        const struct product p = product_at(height, width, i);
        if (p.row == 0)
            keys[p.column] = in_register(load_key(type, heads[p.column], word, words));
        if (p.column == 0)
            rows[p.row] = in_register(load(queries + p.row * stride + word));
        vfloat *const sum = &sums[p.row][p.column];
#ifdef MULTIPLIES_BF16
        *sum = add_bf16_products(*sum, keys[p.column], rows[p.row]);
#else
        *sum = add_product(*sum, keys[p.column], rows[p.row]);
#endif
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
    const int width = stream_width(height, type), early_levels = width / 2;
    const struct qt_cache_tile t = panel->cache;
    const uint32_t *const queries = panel->queries;
    const size_t stride = panel->query_words;
    struct qt_prefetch prefetch = *panel->cache.prefetch;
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
            vfloat sums[STREAM_HEIGHT][MAX_STREAM_WIDTH];
            clear_sums(height, width, sums);
            int word = 0;
            for (; word + LANES <= words; word += LANES)
                add_key_products(height, type, sums, heads, queries, stride, word, word + LANES);
            if (LANES > QT_HEAD_SIZE_STEP && word < words)
                add_key_products(height, type, sums, heads, queries, stride, word, words);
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
    *panel->cache.prefetch = prefetch;
}

enum { CELLS_PER_PREFETCH = 4, RUN_BLOCKS = QT_DIV_UP(MAX_STREAM_WIDTH * LANES, QT_CACHE_BLOCK) };

// For each block of a run of values and each row, the weights times the cells' scales.
struct scaled_weights {
    _Alignas(64) float of[RUN_BLOCKS][STREAM_HEIGHT][QT_TILE_CELLS];
};

// Scaling a weight, a vector of cells at a time, is cheaper than scaling each value that it meets.
QT_INLINE bool scales_weights(enum qt_cache_type type) {
    return qt_is_quantized(type) && !qt_cache_has_min(type);
}

QT_INLINE void scale_weights(int height, const struct qt_attention_panel *panel, size_t offset,
                             float scaled[][QT_TILE_CELLS]) {
    const struct qt_cache_tile t = panel->cache;
    const float *const weights = panel->scores;
    for (int first = 0; first < t.count; first += LANES) {
        vfloat words[4];
        load_transposed(t.cells + first, t.offset + offset, words);
        const vfloat scales = low_halves((vuint)words[0]);
        QT_UNROLL
        for (int row = 0; row < height; row++)
            store(scaled[row] + first, scales * load(weights + row * QT_TILE_CELLS + first));
    }
}

QT_INLINE void add_value_products(int height, int width, enum qt_cache_type type,
                                  vfloat sums[][MAX_STREAM_WIDTH], const uint8_t *head, int index,
                                  int size, const float *weights) {
    vfloat values[MAX_STREAM_WIDTH] = {0};
    QT_UNROLL
    for (int i = 0; i < height * width; i++) {
        const struct product p = product_at(height, width, i);
        if (p.row == 0)
            values[p.column] = scales_weights(type)
                                   ? load_unscaled(type, head, index, width, p.column)
                               : width == 1 ? load_last_values(type, head, index, size)
                                            : load_values(type, head, index, width, p.column);
        const int block = scales_weights(type) ? p.column * LANES / QT_CACHE_BLOCK : 0;
        const vfloat weight = splat(weights[(block * STREAM_HEIGHT + p.row) * QT_TILE_CELLS]);
        sums[p.row][p.column] = add_product(sums[p.row][p.column], weight, values[p.column]);
    }
}

// Accumulates `width` vectors of values, from `index` on.
QT_INLINE void accumulate_values(int height, int width, enum qt_cache_type type,
                                 const struct qt_attention_panel *panel, int index,
                                 struct scaled_weights *scaled, struct qt_prefetch *prefetch,
                                 unsigned pace) {
    const struct qt_cache_tile t = panel->cache;
    const float *const weights = scales_weights(type) ? scaled->of[0][0] : panel->scores;
    for (int i = 0; scales_weights(type) && index % QT_CACHE_BLOCK == 0 && i < width * LANES;
         i += QT_CACHE_BLOCK)
        scale_weights(height, panel, qt_cache_bytes(type, index + i),
                      scaled->of[i / QT_CACHE_BLOCK]);
    vfloat sums[STREAM_HEIGHT][MAX_STREAM_WIDTH];
    clear_sums(height, width, sums);
    for (ptrdiff_t first = 0; first < t.count; first += CELLS_PER_PREFETCH) {
        qt_prefetch_lines(prefetch, pace);
        KEEP_LOOP
        for (ptrdiff_t cell = first; cell < first + CELLS_PER_PREFETCH; cell++)
            add_value_products(height, width, type, sums, t.cells[cell] + t.offset, index, t.size,
                               weights + cell);
    }
    float *const out = panel->sums + index;
    const float *const decays = panel->decays;
    const size_t stride = round_up(t.size, QT_MAX_LANES);
    QT_UNROLL
    for (int row = 0; row < height; row++) {
        const vfloat decay = splat(decays[row]);
        QT_UNROLL
        for (int i = 0; i < width; i++) {
            float *at = out + row * stride + i * LANES;
            store(at, add_product(sums[row][i], decay, load(at)));
        }
    }
}

QT_INLINE void accumulate_rows(int height, enum qt_cache_type type,
                               const struct qt_attention_panel *panel) {
    const int width = stream_width(height, type), run = width * LANES, size = panel->cache.size;
    struct qt_prefetch prefetch = *panel->cache.prefetch;
    const int passes = size / run + QT_DIV_UP(size % run, LANES);
    const unsigned pace =
        qt_prefetch_pace(&prefetch, passes * QT_DIV_UP(panel->cache.count, CELLS_PER_PREFETCH));
    struct scaled_weights scaled;
    int index = 0;
    for (; index + run <= size; index += run)
        accumulate_values(height, width, type, panel, index, &scaled, &prefetch, pace);
    // A quantized head is whole blocks, and so leaves nothing where a block is whole runs.
    for (; (!qt_is_quantized(type) || run > QT_CACHE_BLOCK) && index < size; index += LANES)
        accumulate_values(height, 1, type, panel, index, &scaled, &prefetch, pace);
    *panel->cache.prefetch = prefetch;
}
