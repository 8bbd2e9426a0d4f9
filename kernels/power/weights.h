// Reads a packed or expanded tile (kernels/layout.h) a quarter at a time: 4 rows, one per lane.
// `record` points at a record's start, and `quarter` is 0 to 3.
#pragma once

#include "kernels/power/vector.h"

// Turns codes into bytes of value + bias.
//
// vec_perm looks only at the low bits of an index. So a code anywhere in a byte's low nibble needs
// neither shift nor mask, only a table for its position, and one shift serves the high nibble.
struct qt_code_tables {
    u8x16 tables[4]; // by the code's lowest bit
    u8x16 rebias;    // added to value + offset, this gives value + bias
};

QT_INLINE struct qt_code_tables qt_code_tables_of(const struct qt_format *f, int bias) {
    const u8x16 codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    struct qt_code_tables decoder = {.rebias = qt_bytes(bias - f->offset)};
    u8x16 values;
    memcpy(&values, f->values, sizeof values);
    values = f->step ? codes * qt_bytes(f->step) + decoder.rebias : values + qt_bytes(bias);
    QT_UNROLL
    for (int bit = 0; bit < 4; bit++) {
        const u8x16 code = (codes >> bit) & qt_bytes((1 << f->code_bits) - 1);
        decoder.tables[bit] = vec_perm(values, values, code);
    }
    return decoder;
}

QT_INLINE u8x16 qt_look_up(const struct qt_code_tables *decoder, u8x16 line, int bit) {
    const u8x16 table = decoder->tables[bit % 4];
    return vec_perm(table, table, bit < 4 ? line : line >> 4);
}

// Quad `quad` of unit `unit`: 4 weights of each row, as bytes of value + bias.
QT_INLINE u8x16 qt_quad(const struct qt_format *f, enum qt_layout layout,
                        const struct qt_code_tables *decoder, const uint8_t *record, int unit,
                        int quad, int quarter) {
    const struct qt_record r = qt_record_of(f, layout);
    const int bits = r.stored_bits;
    const uint8_t *lines =
        record + r.units + (ptrdiff_t)unit * bits * QT_LINE + quarter * QT_VECTOR;
    const int plane = bits == 3 || bits == 5 || bits == 6 ? 4 : bits;
    const int bit = quad / plane * plane;

    if (bits == 3 && quad % 4 == 3) {
        const u8x16 two_bits =
            vec_sel(qt_load(lines) >> 3, qt_load(lines + QT_LINE) >> 2, qt_bytes(0x22));
        const u8x16 line = vec_sel(two_bits, qt_load(lines + 2 * QT_LINE) >> 1, qt_bytes(0x44));
        return qt_look_up(decoder, line, bit);
    }
    const u8x16 line = qt_load(lines + quad % plane * QT_LINE);
    if (bits == 8)
        return line + decoder->rebias;
    if (bits > 4) {
        const int rest = bits - 4;
        const u8x16 high = vec_rl(qt_load(lines + (4 + quad % rest) * QT_LINE),
                                  qt_bytes((12 - quad / rest * rest) % 8));
        const u8x16 low = bit ? line >> 4 : line & qt_bytes(15);
        return vec_sel(low, high, qt_bytes((1 << bits) - 16)) + decoder->rebias;
    }
    if (f->octet_signs) {
        const u32x4 signs = (u32x4)qt_load(record + r.signs + quarter * QT_VECTOR) >> (4 * unit);
        const i32x4 negative = (i32x4)(signs << (31 - quad / 2)) >> 31;
        return qt_look_up(decoder, vec_sel(line >> bit, (u8x16)negative, qt_bytes(4)), 0);
    }
    if (bits == 4 && f->step == 1)
        return (bit ? line >> 4 : line & qt_bytes(15)) + decoder->rebias;
    return qt_look_up(decoder, line, bit);
}

QT_INLINE f32x4 qt_halves_at(const uint8_t *halves, int quarter) {
    const u16x8 eight = (u16x8)qt_load(halves + quarter / 2 * QT_VECTOR);
    return qt_from_halves(
        (u32x4)(quarter % 2 ? vec_mergel(eight, eight) : vec_mergeh(eight, eight)));
}

// The float scale of the record's span number `span`, the format's unit included.
QT_INLINE f32x4 qt_scales(const struct qt_format *f, const uint8_t *record, int span, int quarter) {
    if (f->scale_type == QT_SCALE_F16) {
        const f32x4 stored = qt_halves_at(record + span * 2 * QT_TILE_ROWS, quarter);
        return f->unit == 1 ? stored : stored * f->unit;
    }
    const u32x4 pick = (u32x4){0, 1, 2, 3} + (0x10101000u + 4 * quarter);
    const u32x4 stored =
        (u32x4)vec_perm(qt_load(record + span * QT_TILE_ROWS), qt_bytes(0), (u8x16)pick);
    if (f->scale_type == QT_SCALE_E4M3)
        return qt_from_halves(stored << 7) * f->unit;
    // Exponents 0 and 1 are subnormal.
    return (f32x4)vec_sel((stored - 1) << 23, (stored + 1) << 21, (u32x4)(stored < 2));
}

// Loads a quarter of the line that has the group's sub-scales or sub-mins. `field` is the first of
// those lines.
QT_INLINE u8x16 qt_sub_line(const uint8_t *field, unsigned group, int quarter) {
    return qt_load(field + group / 4 * QT_LINE + quarter * QT_VECTOR);
}

// A group's sub-scale in all four bytes of each lane.
QT_INLINE i8x16 qt_sub_bytes(const struct qt_format *f, const struct qt_record *r,
                             const uint8_t *record, unsigned group, int quarter) {
    const u8x16 lanes = {0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12};
    const u8x16 line = qt_sub_line(record + r->subs, group, quarter);
    const u8x16 subs = vec_perm(line, line, lanes + qt_bytes(group % 4));
    return (i8x16)(r->nibble_subs ? subs & qt_bytes(f->max_sub) : subs);
}

QT_INLINE i32x4 qt_subs(const struct qt_record *r, const uint8_t *record, unsigned group,
                        int quarter) {
    const u32x4 line = (u32x4)qt_sub_line(record + r->subs, group, quarter);
    if (r->nibble_subs)
        return (i32x4)((line >> (group % 4 * 8)) & 15);
    return (i32x4)(line << (24 - group % 4 * 8)) >> 24;
}

QT_INLINE i32x4 qt_sub_mins(const struct qt_record *r, const uint8_t *record, unsigned group,
                            int quarter) {
    const u32x4 line = (u32x4)qt_sub_line(record + r->sub_mins, group, quarter);
    return (i32x4)((line << (24 - group % 4 * 8)) >> (r->nibble_subs ? 28 : 24));
}
