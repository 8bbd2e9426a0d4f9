// Reads one vector of rows from a superblock of a packed tile. Units count from the superblock's
// start.
#pragma once

#include "kernels/x86/scheme.h"
#include "kernels/x86/vectors.h"

struct rows {
    const struct qt_format *f;
    const uint8_t *superblock;
    int first; // row of the tile: 0, or 8 for the second of two vectors
};

QT_INLINE const uint8_t *record_of(struct rows rows, size_t unit) {
    return rows.superblock +
           unit / (rows.f->block / QT_UNIT) * qt_record_of(rows.f, QT_PACKED).bytes;
}

// `width` bits of each byte, moved from bit `from` to bit `to`.
QT_INLINE vlanes field(vlanes bytes, int from, int width, int to) {
#ifdef __GFNI__
    if (from != to) {
        uint64_t matrix = 0; // byte 7 - i picks the source of bit i
        QT_UNROLL
        for (int i = 0; i < width; i++)
            matrix |= (uint64_t)1 << (from + i) << 8 * (7 - to - i);
        return (vlanes)VECTOR(gf2p8affine_epi64_epi8)((vinteger)bytes,
                                                      VECTOR(set1_epi64)((long long)matrix), 0);
    }
#endif
    const vlanes moved = from > to ? bytes >> (from - to) : bytes << (to - from);
    return moved & ((1u << width) - 1) * 0x01010101u << to;
}

QT_INLINE vlanes plane(const uint8_t *lines, int width, int quad, int to) {
    return field(load_lanes(lines + quad % width * QT_LINE), quad / width * width, width, to);
}

// The codes of quads 3 and 7 in a 3-bit unit, in the low and the high nibbles.
QT_INLINE vlanes spare_bits(const uint8_t *lines) {
    const vlanes low = load_lanes(lines) >> 3, middle = load_lanes(lines + QT_LINE) >> 2;
    const vlanes both = (low & 0x11111111) | (middle & ~0x11111111u);
    return (both & 0x33333333) | (load_lanes(lines + 2 * QT_LINE) >> 1 & ~0x33333333u);
}

// A quad's stored codes, shifted left by `to`.
QT_INLINE vlanes packed_codes(struct rows rows, size_t unit, int quad, int to) {
    const struct qt_record r = qt_record_of(rows.f, QT_PACKED);
    const uint8_t *lanes = record_of(rows, unit) + 4 * rows.first;
    const int bits = r.stored_bits;
    const uint8_t *lines = lanes + r.units + unit % (rows.f->block / QT_UNIT) * bits * QT_LINE;
    if (bits == 8)
        return load_lanes(lines + quad * QT_LINE);
    if (bits == 3)
        return field(quad % 4 == 3 ? spare_bits(lines) : load_lanes(lines + quad % 4 * QT_LINE),
                     quad / 4 * 4, 3, to);
    if (bits > 4)
        return plane(lines, 4, quad, 0) | plane(lines + 4 * QT_LINE, bits - 4, quad, 4);
    return plane(lines, bits, quad, to);
}

// IQ1_M's biased values are 8 * the stored code, and 2 more where the octet's sign is clear.
QT_INLINE vlanes octet_signed_values(struct rows rows, size_t unit, int quad) {
    const uint8_t *line = rows.superblock + qt_record_of(rows.f, QT_PACKED).signs + 4 * rows.first;
    const vlanes signs = load_lanes(line) >> 4 * (int)unit;
    const vlanes negative = (vlanes)((vsigned)(signs << (31 - quad / 2)) >> 31);
    return packed_codes(rows, unit, quad, 3) | (~negative & 0x02020202);
}

// A quad's values: biased, or else as signed bytes.
QT_INLINE vlanes packed_values(struct rows rows, size_t unit, int quad, bool biased) {
    const struct qt_format *f = rows.f;
    if (f->octet_signs)
        return octet_signed_values(rows, unit, quad);
    if (f->step) {
        const vlanes values = packed_codes(rows, unit, quad, __builtin_ctz(f->step));
        return biased
                   ? values
                   : (vlanes)VECTOR(sub_epi8)((vinteger)values, VECTOR(set1_epi8)((char)f->offset));
    }
    const vinteger table =
        VECTOR(add_epi8)(load_table(f->values), VECTOR(set1_epi8)((char)(biased ? f->offset : 0)));
    return look_up((vlanes)table, packed_codes(rows, unit, quad, 0));
}

// The float scale of weight `at` of the superblock.
QT_INLINE vfloats packed_scale(struct rows rows, size_t at) {
    const struct qt_format *f = rows.f;
    const int bytes = qt_record_of(f, QT_PACKED).scale_bytes;
    const uint8_t *scales = record_of(rows, at / QT_UNIT) +
                            (at % f->block / f->span * QT_TILE_ROWS + rows.first) * bytes;
    if (f->scale_type == QT_SCALE_E8M0) {
        // Exponents 0 and 1 give the two largest subnormal powers of two.
        const vlanes exponents = (vlanes)load_bytes(scales), normal = (exponents - 1) << 23;
        return (vfloats)VECTOR(max_epi32)((vinteger)normal, (vinteger)((exponents + 1) << 21));
    }
    const vfloats stored = bytes == 1 ? load_float8s(scales) : load_float16s(scales);
    return f->unit == 1 ? stored : stored * f->unit;
}

QT_INLINE vfloats packed_min(struct rows rows, size_t unit) {
    return load_float16s(record_of(rows, unit) + qt_record_of(rows.f, QT_PACKED).mins +
                         2 * rows.first);
}

// The load is offset so that the group's byte lands first in each lane, or last if it has a sign to
// extend. It stays inside the record.
QT_INLINE vlanes packed_sub(struct rows rows, size_t group) {
    const struct qt_record r = qt_record_of(rows.f, QT_PACKED);
    const uint8_t *bytes =
        rows.superblock + r.subs + group / 4 * QT_LINE + group % 4 + 4 * rows.first;
    if (rows.f->signed_sub)
        return (vlanes)((vsigned)load_lanes(bytes - 3) >> 24);
    return load_lanes(bytes) & (r.nibble_subs ? 15 : 255);
}

// Two sub_mins in each lane, as 16-bit integers. Of every four groups, an even pair has the first
// and the third, and an odd pair the other two.
QT_INLINE vlanes packed_sub_mins(struct rows rows, int pair) {
    const struct qt_record r = qt_record_of(rows.f, QT_PACKED);
    const vlanes line =
        load_lanes(rows.superblock + r.sub_mins + pair / 2 * QT_LINE + 4 * rows.first);
    return r.nibble_subs ? line >> (pair % 2 * 8 + 4) & 0x000f000f
                         : line >> pair % 2 * 8 & 0x00ff00ff;
}
