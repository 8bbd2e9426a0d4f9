// These formats keep their codes in bit planes, as the packed layout does. So a block's 4-byte
// words are put in their rows' lanes as they are, and only fields within bytes are left to move.
// The comments of the decoders describe each block.
#include "kernels/formats/packers.h"

#include "kernels/lanes.h"

// One block of each of four rows, and their part of its record.
struct blocks {
    const uint8_t *const *rows;
    size_t offset;
    struct qt_record r;
    uint8_t *record;
    int first_row;
};

QT_INLINE void gather(const struct blocks *b, int at, int words, qt_u32x4 *out) {
    QT_UNROLL
    for (int word = 0; word < words; word += 4)
        qt_gather_lanes(b->rows, b->offset + at + 4 * word, out + word);
}

QT_INLINE void store(const struct blocks *b, int part, int lines, const qt_u32x4 *words) {
    QT_UNROLL
    for (int line = 0; line < lines; line++)
        qt_store_line(b->record + part + 4 * b->first_row, line, words[line]);
}

QT_INLINE int line_of(const struct blocks *b, int unit, int line) {
    return b->r.units + (unit * b->r.stored_bits + line) * QT_LINE;
}

QT_INLINE void copy_halves(const struct blocks *b, int at, int part, uint16_t flipped) {
    QT_UNROLL
    for (int row = 0; row < QT_LANE_ROWS; row++) {
        const uint16_t half = qt_load16(b->rows[row] + b->offset + at) ^ flipped;
        memcpy(b->record + part + 2 * (b->first_row + row), &half, sizeof half);
    }
}

QT_INLINE void copy_words(const struct blocks *b, int at, int part) {
    qt_u32x4 words[4];
    gather(b, at, 4, words);
    store(b, part, 4, words);
}

// Reads 32 bytes whose field j, of `width` bits, belongs to unit j. That is a matrix of quads by
// units, and its transpose is each unit's `width` lines of a plane, one unit after the other.
QT_INLINE void gather_plane(const struct blocks *b, int at, int width, qt_u32x4 *lines) {
    gather(b, at, 8, lines);
    QT_UNROLL
    for (int level = 0; level < 3; level++) {
        const int step = 4 >> level;
        const uint32_t low = 0xffffffff / ((1u << step) + 1); // the low field of each pair
        QT_UNROLL
        for (int i = 0; i < 8; i++) {
            if (step < width || i & step)
                continue;
            const qt_u32x4 change = (lines[i] >> step ^ lines[i + step]) & low;
            lines[i] ^= change << step;
            lines[i + step] ^= change;
        }
    }
}

// Those units are `first` and every `stride`-th after it, and the plane starts at their `line`.
QT_INLINE void copy_plane(const struct blocks *b, int at, int width, int first, int stride,
                          int line) {
    qt_u32x4 lines[8];
    gather_plane(b, at, width, lines);
    QT_UNROLL
    for (int j = 0; j < 8 / width; j++)
        store(b, line_of(b, first + j * stride, line), width, lines + j * width);
}

// Swaps the bits under `mask` with those `shift` places above.
QT_INLINE qt_u32x4 swap_bits(qt_u32x4 x, int shift, uint32_t mask) {
    const qt_u32x4 change = (x >> shift ^ x) & mask;
    return x ^ change ^ change << shift;
}

// Moves bit 4q + j to bit q of byte j. Each swap exchanges two bits of a bit's position.
QT_INLINE qt_u32x4 bits_by_quad(qt_u32x4 x) {
    x = swap_bits(x, 3, 0x0a0a0a0a);
    x = swap_bits(x, 6, 0x00cc00cc);
    x = swap_bits(x, 12, 0x0000f0f0);
    return swap_bits(x, 8, 0x0000ff00);
}

// Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL and MXFP4.
QT_INLINE void pack_nibbles(const struct blocks *b, const struct qt_format *f) {
    const int codes = f->block_bytes - 16;
    if (f->scale_type == QT_SCALE_F16) {
        copy_halves(b, 0, 0, 0);
    } else {
        QT_UNROLL
        for (int row = 0; row < QT_LANE_ROWS; row++)
            b->record[b->first_row + row] = b->rows[row][b->offset];
    }
    if (f->has_min)
        copy_halves(b, 2, b->r.mins, 0x8000);
    copy_words(b, codes, b->r.units);
    if (f->code_bits == 5) {
        qt_u32x4 words[4];
        gather(b, codes - 4, 4, words);
        words[0] = bits_by_quad(words[0]);
        store(b, line_of(b, 0, 4), 1, words);
    }
}

QT_INLINE void pack_q8_0(const struct blocks *b, const struct qt_format *f) {
    (void)f;
    qt_u32x4 quads[8];
    copy_halves(b, 0, 0, 0);
    gather(b, 2, 8, quads);
    QT_UNROLL
    for (int quad = 0; quad < 8; quad++)
        quads[quad] ^= 0x80808080;
    store(b, b->r.units, 8, quads);
}

QT_INLINE void pack_q2_k(const struct blocks *b, const struct qt_format *f) {
    (void)f;
    copy_halves(b, 80, 0, 0);
    copy_halves(b, 82, b->r.mins, 0);
    copy_words(b, 0, b->r.subs);
    copy_plane(b, 16, 2, 0, 1, 0);
    copy_plane(b, 48, 2, 4, 1, 0);
}

QT_INLINE void pack_q4_k_or_q5_k(const struct blocks *b, const struct qt_format *f) {
    copy_halves(b, 0, 0, 0);
    copy_halves(b, 2, b->r.mins, 0);
    qt_u32x4 header[4];
    gather(b, 0, 4, header);
    QT_UNROLL
    for (int is_min = 0; is_min < 2; is_min++) {
        const qt_u32x4 six = header[1 + is_min], rest = header[3] >> 4 * is_min;
        const qt_u32x4 lines[] = {six & 0x3f3f3f3f, (rest & 0x0f0f0f0f) | (six >> 2 & 0x30303030)};
        store(b, is_min ? b->r.sub_mins : b->r.subs, 2, lines);
    }
    if (f->code_bits == 5)
        copy_plane(b, 16, 1, 0, 1, 4);
    QT_UNROLL
    for (int unit = 0; unit < 8; unit += 2)
        copy_plane(b, f->block_bytes - 128 + 16 * unit, 4, unit, 1, 0);
}

QT_INLINE void pack_q6_k(const struct blocks *b, const struct qt_format *f) {
    (void)f;
    copy_halves(b, 208, 0, 0);
    copy_words(b, 192, b->r.subs);
    QT_UNROLL
    for (int unit = 0; unit < 8; unit += 4) {
        copy_plane(b, 16 * unit, 4, unit, 2, 0);
        copy_plane(b, 16 * unit + 32, 4, unit + 1, 2, 0);
        copy_plane(b, 128 + 8 * unit, 2, unit, 1, 4);
    }
}

// The lowest four fields of `width` bits, one to a byte.
QT_INLINE qt_u32x4 spread_fields(qt_u32x4 x, int width) {
    qt_u32x4 bytes = {0};
    QT_UNROLL
    for (int j = 0; j < 4; j++)
        bytes |= x << j * (8 - width) & ((1u << width) - 1) << 8 * j;
    return bytes;
}

QT_INLINE void pack_iq4_xs(const struct blocks *b, const struct qt_format *f) {
    (void)f;
    copy_halves(b, 0, 0, 0);
    qt_u32x4 header[4], subs[2];
    gather(b, 0, 4, header);
    QT_UNROLL
    for (int line = 0; line < 2; line++) {
        const qt_u32x4 low = spread_fields(header[1] >> 16 * line, 4);
        const qt_u32x4 high = spread_fields(header[0] >> (16 + 8 * line), 2);
        subs[line] = (qt_u32x4)((qt_u8x16)(low | high << 4) - 32);
    }
    store(b, b->r.subs, 2, subs);
    QT_UNROLL
    for (int unit = 0; unit < 8; unit++)
        copy_words(b, 8 + 16 * unit, line_of(b, unit, 0));
}

// Four rows go through a whole superblock before the next four, so that their addresses stay in
// registers while the records that they share stay in the L1 cache.
QT_INLINE void pack_tile(const struct qt_format *f,
                         void (*pack_blocks)(const struct blocks *, const struct qt_format *),
                         const uint8_t *const *rows, int64_t depth, size_t next_tile,
                         uint8_t *tile) {
    const struct qt_record r = qt_record_of(f, QT_PACKED);
    const size_t end = qt_row_bytes(f->id, depth), step = qt_row_bytes(f->id, QT_SUPERBLOCK);
    for (size_t start = 0; start < end; start += step) {
        for (int first = 0; first < QT_TILE_ROWS; first += QT_LANE_ROWS) {
            const uint8_t *four[QT_LANE_ROWS];
            QT_UNROLL
            for (int row = 0; row < QT_LANE_ROWS; row++) {
                four[row] = rows[first + row];
                QT_UNROLL
                for (size_t at = 0; at < step; at += QT_LINE)
                    __builtin_prefetch(four[row] + next_tile + start + at, 0, 2);
            }
            struct blocks b = {four, start, r, tile, first};
            for (; b.offset < QT_MIN(start + step, end); b.offset += f->block_bytes) {
                pack_blocks(&b, f);
                b.record += r.bytes;
            }
        }
        tile += qt_tile_bytes(f, QT_PACKED, QT_SUPERBLOCK);
    }
}

// clang-format off
#define PACKERS(X) \
    X(Q4_0, pack_nibbles) X(Q4_1, pack_nibbles) X(Q5_0, pack_nibbles) X(Q5_1, pack_nibbles) \
    X(IQ4_NL, pack_nibbles) X(MXFP4, pack_nibbles) X(Q8_0, pack_q8_0) X(IQ4_XS, pack_iq4_xs) \
    X(Q2_K, pack_q2_k) X(Q4_K, pack_q4_k_or_q5_k) X(Q5_K, pack_q4_k_or_q5_k) X(Q6_K, pack_q6_k)

#define INSTANCE(format, blocks) \
    static void pack_##format(const uint8_t *const *rows, int64_t depth, size_t next, uint8_t *tile) { \
        pack_tile(&qt_formats[QT_##format], blocks, rows, depth, next, tile); \
    }
PACKERS(INSTANCE)

#define ROW(format, blocks) [QT_##format] = pack_##format,
qt_packer *const qt_packers[QT_QUANTIZED_COUNT] = {PACKERS(ROW)};
// clang-format on
