// The instances of the float kernels of `tiles`.
#pragma once

#include "kernels/attention/query.h"
#include "kernels/attention/tiles.h"

// clang-format off
#define PACKER(layout, type) \
    static void pack_##layout##_##type(const struct qt_cache_tile *tile, void *packed) { \
        pack_##layout(QT_CACHE_##type, tile, packed); \
    }
#define FLOAT_PACKER(type, ...) PACKER(floats, type)
#define FLOAT_PACKER_ROW(type, ...) pack_floats_##type,
QT_CACHES(FLOAT_PACKER)

#ifdef MULTIPLIES_BY_LANE
#define TRANSPOSING_PACKER(type, ...) PACKER(transposed, type)
#define FLOAT_KEY_PACKER_ROW(type, ...) pack_transposed_##type,
QT_CACHES(TRANSPOSING_PACKER)
#else
#define FLOAT_KEY_PACKER_ROW FLOAT_PACKER_ROW
#endif
// clang-format on

static void score_tile(const struct qt_attention_panel *panel) {
    WITH_HEIGHT(panel->height, TILE_HEIGHT, score_vectors, panel, panel->cache.size);
}

static void accumulate_tile(const struct qt_attention_panel *panel) {
    WITH_HEIGHT(panel->height, TILE_HEIGHT, accumulate_vectors, panel);
}

static int64_t peak(int rounds) {
    return multiply_at_peak(rounds);
}

QT_INLINE void use_float_tiles(enum qt_cache_type k_type, enum qt_cache_type v_type,
                               struct qt_attention_kernel *kernel) {
    static qt_pack_cache_fn *const key_packers[] = {QT_CACHES(FLOAT_KEY_PACKER_ROW)};
    static qt_pack_cache_fn *const value_packers[] = {QT_CACHES(FLOAT_PACKER_ROW)};
    kernel->query_words = float_query_words;
    kernel->pack_query = pack_float_query;
    kernel->tiles.max_height = TILE_HEIGHT;
    kernel->tiles.pack_keys = key_packers[k_type];
    kernel->tiles.pack_values = value_packers[v_type];
    kernel->tiles.score = score_tile;
    kernel->tiles.accumulate = accumulate_tile;
    kernel->peak = peak;
}
