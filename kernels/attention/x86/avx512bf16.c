// Q . K on a BF16 cache with vdpbf16ps, for the kernels of AVX-512. A word of a query or a key is a
// pair of values.
#include "kernels/vectors/avx512.h"

#define MULTIPLIES_BF16

// Up to a vector of pairs, and then zeros.
QT_INLINE vfloat load_pairs(const void *from, int pairs) {
    return pairs >= LANES ? load(from) : (vfloat)_mm512_maskz_loadu_ps((1u << pairs) - 1, from);
}

#include "kernels/attention/outer.h"
#include "kernels/attention/query.h"
#include "kernels/attention/stream.h"
#include "kernels/attention/tiles.h"

static int query_words(int size) {
    return round_up(size / 2, LANES);
}

static void pack_query(enum qt_cache_type k_type, const float *query, int size, uint32_t *words) {
    (void)k_type;
    store(words + query_words(size) - LANES, splat(0));
    for (int i = 0; i < size; i += LANES) {
        const vfloat x = load_last_values(QT_CACHE_F32, (const uint8_t *)query, i, size);
        _mm256_storeu_si256((__m256i *)(words + i / 2),
                            _mm512_cvtepi32_epi16((__m512i)((vuint)round_to_bf16(x) >> 16)));
    }
}

static void pack_keys(const struct qt_cache_tile *tile, void *packed) {
    const struct qt_cache_tile t = *tile;
    qt_prefetch_lines(t.prefetch, t.prefetch->lines);
    for (int cell = 0; cell < round_up(t.count, MAX_TILE_WIDTH); cell++)
        for (int word = 0; word < t.size / 2; word += LANES)
            store((float *)packed + cell * QT_MAX_LANES + packed_offset(word),
                  load_key(QT_CACHE_BF16, t.cells[cell] + t.offset, word, t.size / 2));
}

static void score_tile(const struct qt_attention_panel *panel) {
    WITH_HEIGHT(panel->height, TILE_HEIGHT, score_vectors, panel, panel->cache.size / 2);
}

static void score_stream(const struct qt_attention_panel *panel) {
    WITH_HEIGHT(panel->height, STREAM_HEIGHT, score_rows, QT_CACHE_BF16, panel,
                panel->cache.size / 2);
}

bool qt_attention_avx512bf16(enum qt_cache_type k_type, enum qt_cache_type v_type,
                             struct qt_attention_kernel *kernel) {
    (void)v_type;
    if (k_type != QT_CACHE_BF16)
        return false;
    kernel->query_words = query_words;
    kernel->pack_query = pack_query;
    kernel->tiles.pack_keys = pack_keys;
    kernel->tiles.score = score_tile;
    kernel->stream.score = score_stream;
    return true;
}
