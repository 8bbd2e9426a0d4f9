// Both products of the family `tiles` with AMX, on a BF16 cache. The tiles must be configured for
// their whole depth. Products are exact and are summed in fp32, and subnormals count as zeros.
//
//                  A                        B                         C
//     score        16 cells x 16 words      16 words x 16 rows        16 cells x 16 rows
//     accumulate   16 values x 16 pairs     16 pairs x 16 rows        16 values x 16 rows
//
// A word is two neighbouring values, and a pair is two neighbouring cells. The softmax's weights
// are floats. Each is cut into three BF16 parts that add up to it exactly, so none is rounded.
#include "kernels/vectors/avx512.h"

#include "kernels/attention/values.h"
#include "kernels/x86/amx/instructions.h"

enum {
    SUM_TILES = 4,
    PARTS = 3,
    STEP_CELLS = 2 * LANES, // of one product in `accumulate`
    STEPS = QT_TILE_CELLS / STEP_CELLS,
};

typedef vfloat square[LANES]; // what a tile holds

// Adds a[c * stride] * b to C tile c, for the first `tiles` of them. Calls take turns at the two B
// tiles, so that a load need not wait for the products before it.
QT_INLINE void multiply_step(int turn, int tiles, const square *a, size_t stride, const square *b) {
    tile_load(QT_TMM_B + turn, b, sizeof(vfloat));
    QT_UNROLL
    for (int c = 0; c < SUM_TILES; c++) {
        if (c >= tiles)
            continue;
        tile_load(QT_TMM_A + c % 2, a + c * stride, sizeof(vfloat));
        tile_dot_bf16(QT_TMM_C + c, QT_TMM_A + c % 2, QT_TMM_B + turn);
    }
}

QT_INLINE void clear_sums(void) {
    QT_UNROLL
    for (int c = 0; c < SUM_TILES; c++)
        tile_zero(QT_TMM_C + c);
}

QT_INLINE void store_sums(int tiles, square *to) {
    QT_UNROLL
    for (int c = 0; c < SUM_TILES; c++)
        if (c < tiles)
            tile_store(QT_TMM_C + c, to + c, sizeof(vfloat));
}

// The queries and keys are those of avx512bf16.c: the keys lie as [word / 16][cell][word % 16].
static void score(const struct qt_attention_panel *panel) {
    const int tiles = QT_DIV_UP(panel->cache.count, LANES), steps = panel->query_words / LANES;
    const square *keys = panel->packed, *queries = (const square *)panel->queries;
    square *scores = (square *)panel->scores;
    const unsigned pace = qt_prefetch_pace(panel->cache.prefetch, panel->height);
    for (int v = 0; v < panel->height; v++, queries += steps) {
        clear_sums();
        for (int step = 0; step < steps; step += 2) {
            multiply_step(0, tiles, keys + step * SUM_TILES, 1, queries + step);
            if (step + 1 < steps)
                multiply_step(1, tiles, keys + (step + 1) * SUM_TILES, 1, queries + step + 1);
        }
        qt_prefetch_lines(panel->cache.prefetch, pace);
        store_sums(tiles, scores + v * SUM_TILES);
    }
    const vfloat scale = splat(panel->scale);
    for (int v = 0; v < panel->height; v++) {
        for (int c = 0; c < tiles; c++) {
            QT_UNROLL
            for (int i = 0; i < LANES; i++)
                scores[v * SUM_TILES + c][i] *= scale;
        }
    }
}

// The high halves of two floats, as one word.
QT_INLINE vfloat pair_of(vfloat even, vfloat odd) {
    return (vfloat)((vuint)even >> 16 | ((vuint)odd & 0xffff0000));
}

QT_INLINE vfloat load_cell(const struct qt_cache_tile *t, int cell, int index) {
    const uint8_t *head = t->cells[QT_MIN(cell, t->count - 1)] + t->offset;
    return load_last_values(QT_CACHE_BF16, head, index, t->size);
}

// To [value / 16][cell / 32][value % 16][pair].
static void pack_values(const struct qt_cache_tile *tile, void *packed) {
    const struct qt_cache_tile t = *tile;
    qt_prefetch_lines(t.prefetch, t.prefetch->lines);
    square pairs;
    const uint8_t *rows[LANES];
    for (int i = 0; i < LANES; i++)
        rows[i] = (const uint8_t *)&pairs[i];
    for (int first = 0; first < t.count; first += STEP_CELLS) {
        for (int index = 0; index < t.size; index += LANES) {
            for (int i = 0; i < LANES; i++)
                pairs[i] = pair_of(load_cell(&t, first + 2 * i, index),
                                   load_cell(&t, first + 2 * i + 1, index));
            vfloat *out = ((square *)packed)[index / LANES * STEPS + first / STEP_CELLS];
            QT_UNROLL
            for (int i = 0; i < LANES; i += 4)
                load_transposed(rows, i * sizeof(float), out + i);
        }
    }
}

// Each part takes the 8 leading bits of what the parts before it have left. Cells from `count` on
// get a weight of 0.
QT_INLINE void split_weights(const vfloat *weights, int count, square parts[STEPS][PARTS]) {
    for (int cell = 0; cell < round_up(count, STEP_CELLS); cell += 2) {
        vfloat even = cell < count ? weights[cell] : splat(0);
        vfloat odd = cell + 1 < count ? weights[cell + 1] : splat(0);
        QT_UNROLL
        for (int part = 0; part < PARTS; part++) {
            parts[cell / STEP_CELLS][part][cell % STEP_CELLS / 2] = pair_of(even, odd);
            even -= (vfloat)((vuint)even & 0xffff0000);
            odd -= (vfloat)((vuint)odd & 0xffff0000);
        }
    }
}

// As in the other kernels, the cells' products are summed from zero and only then added.
static void accumulate(const struct qt_attention_panel *panel) {
    const int count = panel->cache.count, value_tiles = QT_DIV_UP(panel->cache.size, LANES);
    const unsigned pace = qt_prefetch_pace(panel->cache.prefetch, panel->height);
    square parts[STEPS][PARTS], products[SUM_TILES];
    for (int v = 0; v < panel->height; v++) {
        split_weights((const vfloat *)panel->scores + v * QT_TILE_CELLS, count, parts);
        qt_prefetch_lines(panel->cache.prefetch, pace);
        const vfloat decay = load(panel->decays + v * LANES);
        for (int first = 0; first < value_tiles; first += SUM_TILES) {
            const int tiles = QT_MIN(value_tiles - first, SUM_TILES);
            const square *values = (const square *)panel->packed + first * STEPS;
            clear_sums();
            QT_UNROLL
            for (int i = 0; i < STEPS * PARTS; i++)
                if (i / PARTS * STEP_CELLS < count)
                    multiply_step(i % 2, tiles, values + i / PARTS, STEPS,
                                  &parts[i / PARTS][i % PARTS]);
            store_sums(tiles, products);
            square *sums = (square *)panel->sums + v * value_tiles + first;
            for (int c = 0; c < tiles; c++) {
                QT_UNROLL
                for (int i = 0; i < LANES; i++)
                    sums[c][i] = add_product(products[c][i], decay, sums[c][i]);
            }
        }
    }
}

bool qt_attention_amx(enum qt_cache_type k_type, enum qt_cache_type v_type,
                      struct qt_attention_kernel *kernel) {
    if (!qt_attention_avx512bf16(k_type, v_type, kernel))
        return false;
    kernel->tiles.score = score;
    if (v_type == QT_CACHE_BF16) {
        kernel->tiles.pack_values = pack_values;
        kernel->tiles.accumulate = accumulate;
    }
    return true;
}
