// Q . K in integers, against a quantized cache, for both `tiles` and `stream`.
//
// The instruction set supplies add_dots(sums, keys, queries), which adds to each lane the dot
// product of a word of each. With DOT_PARTS = 1 a word is four bytes, and those of keys have
// KEY_BIAS added. With DOT_PARTS = 2 it is two 16-bit numbers, the even or the odd ones of four.
//
// For each block of 32 values,
//
//     q . k = q_scale * k_scale * (start + the dots) + k_min * q_sum
//
// where start = -KEY_BIAS * the sum of q's integers. No sum exceeds 2 * 32 * 255 * 127.
//
//     a query's block   the codes, scale, start, sum, unused
//     packed keys       [cell / LANES][block][the codes, scale, min][cell % LANES]
#pragma once

#include "kernels/attention/query.h"

enum {
    QUADS = QT_CACHE_BLOCK / 4,
    CODE_WORDS = QUADS * DOT_PARTS,
    SCALE_WORD = CODE_WORDS,
    MIN_WORD = CODE_WORDS + 1,
    KEY_BLOCK_WORDS = CODE_WORDS + 2,
    START_WORD = CODE_WORDS + 1,
    SUM_WORD = CODE_WORDS + 2,
    QUERY_BLOCK_WORDS = CODE_WORDS + 4,
};

static int integer_query_words(int size) {
    return size / QT_CACHE_BLOCK * QUERY_BLOCK_WORDS;
}

static void pack_integer_query(enum qt_cache_type k_type, const float *query, int size,
                               uint32_t *words) {
    (void)k_type;
    for (int first = 0; first < size; first += QT_CACHE_BLOCK, words += QUERY_BLOCK_WORDS) {
        vfloat integers[BLOCK_VECTORS], sums = {0};
        const float scale = quantize_block(query + first, integers);
        int8_t bytes[QT_CACHE_BLOCK];
        QT_UNROLL
        for (int i = 0; i < BLOCK_VECTORS; i++) {
            store_bytes(bytes + i * LANES, __builtin_convertvector(integers[i], vint));
            sums += integers[i];
        }
        if (DOT_PARTS == 1) {
            memcpy(words, bytes, sizeof bytes);
        } else {
            typedef int16_t shorts __attribute__((vector_size(16)));
            typedef uint16_t pairs __attribute__((vector_size(16)));
            for (int half = 0; half < 2; half++) {
                const pairs both = (pairs)qt_load128(bytes + 16 * half);
                qt_store128(words + 4 * half, (qt_u8x16)((shorts)(both << 8) >> 8));
                qt_store128(words + QUADS + 4 * half, (qt_u8x16)((shorts)both >> 8));
            }
        }
        // Only a query that holds NaN or infinity has a sum that is no int.
        const float sum = sum_of_lanes(sums)[0], scaled_sum = scale * sum;
        const bool is_finite = __builtin_isfinite(sum);
        memcpy(words + SCALE_WORD, is_finite ? &scale : &sum, sizeof scale);
        words[START_WORD] = is_finite ? -KEY_BIAS * (int32_t)sum : 0;
        memcpy(words + SUM_WORD, &scaled_sum, sizeof scaled_sum);
        words[QUERY_BLOCK_WORDS - 1] = 0;
    }
}

QT_INLINE void store_quad(float *block, int quad, vbyte integers) {
    if (DOT_PARTS == 1) {
        store(block + quad * LANES, (vfloat)(integers ^ KEY_BIAS));
    } else {
        store(block + quad * LANES, (vfloat)((vshort)((vushort)integers << 8) >> 8));
        store(block + (QUADS + quad) * LANES, (vfloat)((vshort)integers >> 8));
    }
}

// Transposes one block of LANES cells. Every load stays inside the block.
QT_INLINE void pack_key_block(enum qt_cache_type type, const uint8_t *const *cells, size_t offset,
                              float *out) {
    const struct qt_format *f = block_format(type);
    vfloat words[4];
    load_transposed(cells, offset, words);
    store(out + SCALE_WORD * LANES, low_halves((vuint)words[0]));
    if (f->has_min)
        store(out + MIN_WORD * LANES, low_halves((vuint)words[0] >> 16));
    const vuint fifth_bits =
        f->has_min ? (vuint)words[1] : (vuint)words[0] >> 16 | (vuint)words[1] << 16;

    QT_UNROLL
    for (int half = 0; half < 2; half++) {
        if (half == 0 || f->code_bits == 8)
            load_transposed(cells, offset + codes_offset(type) + 16 * half, words);
        QT_UNROLL
        for (int i = 0; i < 4; i++) {
            const int quad = 4 * half + i;
            if (f->code_bits == 8) {
                store_quad(out, quad, (vbyte)words[i]);
                continue;
            }
            vuint codes = (vuint)words[i] >> 4 * half & 0x0f0f0f0f;
            if (f->code_bits == 5) // the product moves bit b to bit 4 of byte b
                codes |= (fifth_bits >> 4 * quad & 15) * 0x02040810 & 0x10101010;
            store_quad(out, quad,
                       f->step ? (vbyte)codes - (uint8_t)f->offset
                               : look_up(f->values, (vbyte)codes));
        }
    }
}

QT_INLINE void pack_key_blocks(enum qt_cache_type type, const struct qt_cache_tile *tile,
                               float *packed) {
    const struct qt_cache_tile t = *tile;
    const size_t end = t.offset + qt_cache_bytes(type, t.size);
    const unsigned pace =
        qt_prefetch_pace(t.prefetch, QT_DIV_UP(t.count, LANES) * (t.size / QT_CACHE_BLOCK));
    for (int first = 0; first < round_up(t.count, QT_MAX_LANES); first += LANES) {
        for (size_t at = t.offset; at < end; at += qt_cache_formats[type].block_bytes) {
            qt_prefetch_lines(t.prefetch, pace);
            pack_key_block(type, t.cells + first, at, packed);
            packed += KEY_BLOCK_WORDS * LANES;
        }
    }
}

enum { MAX_VECTORS = 4, MAX_SINGLES = 8 };

// One side of a product is whole vectors, and the other single words that go to every lane.
struct product_shape {
    bool keys_are_vectors;
    int vectors, singles;
};

// The present block of each vector and of each single query. Single keys lie side by side.
struct product_blocks {
    const float *vectors[MAX_VECTORS], *singles[MAX_SINGLES];
};

QT_INLINE vfloat load_vector(const struct product_blocks *x, int v, int word) {
    return load(x->vectors[v] + word * LANES);
}

QT_INLINE vfloat load_query_word(struct product_shape shape, const struct product_blocks *x, int v,
                                 int i, int word) {
    return shape.keys_are_vectors ? load_splat(x->singles[i] + word) : load_vector(x, v, word);
}

QT_INLINE vfloat load_key_word(struct product_shape shape, const struct product_blocks *x, int v,
                               int i, int word) {
    return shape.keys_are_vectors ? load_vector(x, v, word)
                                  : load_splat(x->singles[0] + word * LANES + i);
}

// The compiler must not relate these pointers, or it keeps an offset of its own for every word.
QT_INLINE void next_block(const float **pointers, int count, int words) {
    QT_UNROLL
    for (int i = 0; i < count; i++) {
        const float *next = pointers[i] + words;
        __asm__("" : "+r"(next));
        pointers[i] = next;
    }
}

// clang-format off
#define EACH_PRODUCT \
    QT_UNROLL for (int i = 0; i < shape.singles; i++) \
    QT_UNROLL for (int v = 0; v < shape.vectors; v++)
// clang-format on

// Score i of vector v goes to out + v * vector_stride + i * single_stride.
QT_INLINE void multiply_blocks(const struct product_shape shape, struct product_blocks *x,
                               const struct qt_attention_panel *panel, unsigned pace, float *out,
                               size_t vector_stride, size_t single_stride) {
    const bool has_min = qt_cache_has_min(panel->cache.type);
    vfloat sums[MAX_VECTORS][MAX_SINGLES];
    EACH_PRODUCT {
        sums[v][i] = splat(0);
    }
    for (int left = panel->cache.size; left > 0; left -= QT_CACHE_BLOCK) {
        qt_prefetch_lines(panel->cache.prefetch, pace);
        vint dots[MAX_VECTORS][MAX_SINGLES];
        EACH_PRODUCT {
            dots[v][i] =
                KEY_BIAS ? (vint)load_query_word(shape, x, v, i, START_WORD) : splat_int(0);
        }
        QT_UNROLL
        for (int word = 0; word < CODE_WORDS; word++) {
            EACH_PRODUCT {
                dots[v][i] = add_dots(dots[v][i], (vint)load_key_word(shape, x, v, i, word),
                                      (vint)load_query_word(shape, x, v, i, word));
            }
        }
        EACH_PRODUCT {
            const vfloat scale = load_query_word(shape, x, v, i, SCALE_WORD) *
                                 load_key_word(shape, x, v, i, SCALE_WORD);
            sums[v][i] = add_product(sums[v][i], scale, to_float(dots[v][i]));
        }
        if (has_min) {
            EACH_PRODUCT {
                sums[v][i] = add_product(sums[v][i], load_query_word(shape, x, v, i, SUM_WORD),
                                         load_key_word(shape, x, v, i, MIN_WORD));
            }
        }
        if (shape.keys_are_vectors) {
            next_block(x->vectors, shape.vectors, KEY_BLOCK_WORDS * LANES);
            next_block(x->singles, shape.singles, QUERY_BLOCK_WORDS);
        } else {
            next_block(x->vectors, shape.vectors, QUERY_BLOCK_WORDS * LANES);
            next_block(x->singles, 1, KEY_BLOCK_WORDS * LANES);
        }
    }
    const vfloat scale = splat(panel->scale);
    EACH_PRODUCT {
        store(out + v * vector_stride + i * single_stride, sums[v][i] * scale);
    }
}

QT_INLINE const float *packed_key(const struct qt_attention_panel *panel, unsigned cell) {
    const size_t words = (size_t)panel->cache.size / QT_CACHE_BLOCK * KEY_BLOCK_WORDS;
    return (const float *)panel->packed + cell / LANES * words * LANES + cell % LANES;
}

QT_INLINE void score_integer_vectors(int height, const struct qt_attention_panel *panel) {
    const int width = height == 1 && LANES >= 8 ? 8 : 4, count = panel->cache.count;
    const unsigned pace = qt_prefetch_pace(
        panel->cache.prefetch, QT_DIV_UP(count, width) * (panel->cache.size / QT_CACHE_BLOCK));
    for (int first = 0; first < count; first += width) {
        struct product_blocks blocks;
        blocks.singles[0] = packed_key(panel, first);
        QT_UNROLL
        for (int v = 0; v < height; v++)
            blocks.vectors[v] = (const float *)panel->queries + v * panel->query_words * LANES;
        multiply_blocks((struct product_shape){false, height, width}, &blocks, panel, pace,
                        panel->scores + first * LANES, QT_TILE_CELLS * LANES, LANES);
    }
}

QT_INLINE void score_integer_rows(int height, const struct qt_attention_panel *panel) {
    enum { VECTORS = LANES < QT_MAX_LANES ? 2 : 1, CELLS = VECTORS * LANES };
    const int count = panel->cache.count;
    const unsigned pace = qt_prefetch_pace(
        panel->cache.prefetch, QT_DIV_UP(count, CELLS) * (panel->cache.size / QT_CACHE_BLOCK));
    for (int first = 0; first < count; first += CELLS) {
        struct product_blocks blocks;
        QT_UNROLL
        for (int v = 0; v < VECTORS; v++)
            blocks.vectors[v] = packed_key(panel, first + v * LANES);
        QT_UNROLL
        for (int row = 0; row < height; row++)
            blocks.singles[row] = (const float *)panel->queries + row * panel->query_words;
        multiply_blocks((struct product_shape){true, VECTORS, height}, &blocks, panel, pace,
                        panel->scores + first, LANES, QT_TILE_CELLS);
    }
}

static void score_integer_tile(const struct qt_attention_panel *panel) {
    WITH_HEIGHT(panel->height, 3, score_integer_vectors, panel);
}

static void score_integer_stream(const struct qt_attention_panel *panel) {
    WITH_HEIGHT(panel->height, STREAM_HEIGHT, score_integer_rows, panel);
}

// clang-format off
#define KEY_PACKER(type, ...) \
    static void pack_key_blocks_##type(const struct qt_cache_tile *tile, void *packed) { \
        pack_key_blocks(QT_CACHE_##type, tile, packed); \
    }
QT_QUANTIZED_CACHES(KEY_PACKER)
#define KEY_PACKER_ROW(type, ...) [QT_CACHE_##type] = pack_key_blocks_##type,
// clang-format on

// Makes a kernel multiply in integers, if K is quantized.
QT_INLINE bool use_integers(enum qt_cache_type k_type, struct qt_attention_kernel *kernel) {
    static qt_pack_cache_fn *const packers[] = {QT_QUANTIZED_CACHES(KEY_PACKER_ROW)};
    if (!qt_is_quantized(k_type))
        return false;
    kernel->query_words = integer_query_words;
    kernel->pack_query = pack_integer_query;
    kernel->tiles.pack_keys = kernel->stream.pack_keys = packers[k_type];
    kernel->tiles.score = score_integer_tile;
    kernel->stream.score = score_integer_stream;
    return true;
}
