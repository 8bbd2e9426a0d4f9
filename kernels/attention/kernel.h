// The contract between the driver of attention and its micro-kernels.
//
// A *row* is one head of one token. A *tile* is up to QT_TILE_CELLS cells of the cache. For each
// tile, and the rows that share a head of the cache, the driver has the kernels compute
//
//     score       s = scale * q . k
//     softmax     m' = max(m, s);  p = exp(s - m');  decay = exp(m - m');  total = decay * total +
//     p accumulate  sums = decay * sums + p * v
//
// There are two sets of these, which differ in what the L lanes of a vector hold:
//
//                 a lane holds          queries            scores              sums
//     `tiles`     a row                 [vector][word][L]  [vector][cell][L]   [vector][value][L]
//     `stream`    a cell, or a value    [row][word]        [row][cell]         [row][value]
//
// A word has 32 bits. Scores always have room for QT_TILE_CELLS cells, and sums for the head size
// rounded up to QT_MAX_LANES. All of these arrays start on a 64-byte boundary.
//
// The words of a query and the packed keys are private to pack_query, pack_keys and score. Another
// way to multiply Q by K replaces those three and query_words, and keeps the rest.
#pragma once

#include "kernels/attention/cache.h"
#include "kernels/attention/prefetch.h"

enum {
    QT_TILE_CELLS = 64, // one bit of a uint64_t each
    QT_MAX_LANES = 16,  // no vector has more lanes
    QT_MASKED = 0xfc00, // minus infinity, as a half
};

// One head of K or V in the cells of a tile.
struct qt_cache_tile {
    // The last cell repeats up to a multiple of QT_MAX_LANES, so that kernels need no remainder
    // loop.
    const uint8_t *const *cells;
    size_t offset; // bytes from a cell's address to this head
    int count;     // 1 to QT_TILE_CELLS
    int size;      // values in the head
    enum qt_cache_type type;
    struct qt_prefetch *prefetch; // each kernel that takes the tile advances this
};

// The operands of `score` and `accumulate`, for as many rows as fit in the registers.
struct qt_attention_panel {
    struct qt_cache_tile cache;
    const void *packed; // what pack_keys or pack_values made of at least these cells
    int height;         // vectors for `tiles`, rows for `stream`
    float *scores;

    const uint32_t *queries; // for score
    int query_words;
    float scale;

    const float *decays; // for accumulate; one for each row
    float *sums;
};

// The operands of `softmax`, which turns scores into weights in place. For `tiles` it takes one
// vector of rows, and for `stream` one row.
struct qt_softmax {
    float *scores;
    int count; // of cells
    // For each row, a bit for each cell that it sees. With `tiles`, NULL shows all of them.
    const uint64_t *seen;
    float *maxima; // start at -FLT_MAX
    float *totals; // L floats: one for each row, or the one row's total in L parts
    float *decays;
};

// A packed tile has room for QT_TILE_CELLS cells of `size` floats, rounded up to QT_MAX_LANES.
typedef void qt_pack_cache_fn(const struct qt_cache_tile *tile, void *packed);
typedef void qt_attention_panel_fn(const struct qt_attention_panel *panel);

struct qt_attention_steps {
    int max_height;
    qt_pack_cache_fn *pack_keys, *pack_values; // NULL where the cache is read in place
    qt_attention_panel_fn *score, *accumulate;
    void (*softmax)(const struct qt_softmax *job);
};

struct qt_attention_kernel {
    int lanes;
    struct qt_attention_steps tiles, stream;

    // Rounds a query as ggml does against this type of K. The number of words is a multiple of 4.
    int (*query_words)(int size);
    void (*pack_query)(enum qt_cache_type k_type, const float *query, int size, uint32_t *words);

    // Reads runs of QT_TILE_CELLS halves of a mask, at most 32 of them. It sets, in seen[run *
    // stride], the bits of those that are not QT_MASKED. The result has a bit for each run that
    // holds anything but that and zeros.
    uint32_t (*scan_mask)(const void *mask, int runs, uint64_t *seen, size_t stride);
    void (*convert_mask)(const uint16_t halves[QT_TILE_CELLS], float floats[QT_TILE_CELLS]);
    // scores = cap * tanh(scores / cap), for `count` floats rounded up to L.
    void (*cap_scores)(float *scores, int count, float cap);
    // out[word * stride + i] = rows[i][word], for L rows and a multiple of 4 words.
    void (*transpose)(const uint8_t *const *rows, int words, void *out, size_t stride);
    // out = the sum of weights[i] * rows[i * stride ...], for `size` floats at any alignment.
    void (*combine)(const float *rows, size_t stride, const float *weights, int count, int size,
                    float *out);

    // Multiplies floats back to back, and returns the number of multiply-adds.
    int64_t (*peak)(int rounds);
};

// The lookup of a vector unit fills in the whole kernel, for any types. That of an extension
// replaces some entries, or is false if it has nothing for these types.
typedef bool qt_attention_lookup(enum qt_cache_type k_type, enum qt_cache_type v_type,
                                 struct qt_attention_kernel *kernel);

qt_attention_lookup qt_attention_portable;
qt_attention_lookup qt_attention_avx2, qt_attention_avxvnni;
qt_attention_lookup qt_attention_avx512bw, qt_attention_avx512vnni, qt_attention_avx512bf16;
qt_attention_lookup qt_attention_amx;
qt_attention_lookup qt_attention_neon, qt_attention_sdot;
qt_attention_lookup qt_attention_vsx, qt_attention_mma;
