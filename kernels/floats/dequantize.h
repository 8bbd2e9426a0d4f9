// Packed or expanded tiles (kernels/layout.h) to a panel of floats (panel.h). Both have rows on
// lanes, so nothing is transposed. Each weight gets the very float that qt_dequantize gives it.
//
// This code reads a format's description as it runs. Beside the multiplies of a large batch, an
// instance for each format would gain little.
#pragma once

#include "kernels/floats/values.h"

enum { QUADS = QT_UNIT / 4 };

#define EACH_BYTE 0x01010101u

QT_INLINE vuint load_line(const uint8_t *lanes, int line) {
    return (vuint)load(lanes + line * QT_LINE);
}

QT_INLINE vuint plane_codes(const uint8_t *lanes, int width, int quad) {
    return load_line(lanes, quad % width) >> quad / width * width & ((1u << width) - 1) * EACH_BYTE;
}

QT_INLINE vuint quad_codes(const uint8_t *lanes, int bits, int quad) {
    if (bits == 5 || bits == 6)
        return plane_codes(lanes, 4, quad) | plane_codes(lanes + 4 * QT_LINE, bits - 4, quad) << 4;
    if (bits != 3)
        return plane_codes(lanes, bits, quad);
    if (quad % 4 != 3)
        return plane_codes(lanes, 4, quad) & 7 * EACH_BYTE;
    vuint codes = {0};
    QT_UNROLL
    for (int bit = 0; bit < 3; bit++)
        codes |= (load_line(lanes, bit) >> quad & EACH_BYTE) << bit;
    return codes;
}

QT_INLINE void unit_codes(const uint8_t *lanes, int stored_bits, vuint codes[QUADS]) {
    QT_UNROLL
    for (int bits = 1; bits <= 8; bits++) { // makes the width a constant in each copy
        if (bits != stored_bits || bits == 7)
            continue;
        QT_UNROLL
        for (int quad = 0; quad < QUADS; quad++)
            codes[quad] = quad_codes(lanes, bits, quad);
    }
}

QT_INLINE vfloat signed_byte(vuint lanes, int index) {
    return to_float((vint)(lanes << (24 - 8 * index)) >> 24);
}

// LANES rows of one record.
struct record_rows {
    const struct qt_format *format;
    struct qt_record at;
    bool expanded;
    const uint8_t *record;
    int first_row;
};

QT_INLINE const uint8_t *lanes_at(const struct record_rows *r, int offset) {
    return r->record + offset + 4 * r->first_row;
}

QT_INLINE vfloat span_scales(const struct record_rows *r, int span) {
    const struct qt_format *f = r->format;
    const uint8_t *scales = r->record + (span * QT_TILE_ROWS + r->first_row) * r->at.scale_bytes;
    if (f->scale_type == QT_SCALE_F16)
        return load_halves(scales) * f->unit;
    const vuint bytes = (vuint)load_bytes(scales) & 0xff;
    if (f->scale_type == QT_SCALE_E4M3)
        return low_halves(bytes << 7) * f->unit;
    return choose((vint)bytes < 2, (vfloat)((bytes + 1) << 21), (vfloat)((bytes - 1) << 23));
}

// The scale and minus the min of the 16 weights from `index` of the record on.
QT_INLINE void find_factors(const struct record_rows *r, int index, vfloat *scale, vfloat *addend) {
    const struct qt_format *f = r->format;
    *scale = span_scales(r, f->span == f->block ? 0 : index / f->span);
    *addend = f->has_min ? -load_halves(r->record + r->at.mins + 2 * r->first_row) : splat(0);
    if (!f->group)
        return;
    const int group = f->group == 16 ? index / 16 : index / 32;
    const vuint subs = load_line(lanes_at(r, r->at.subs), group / 4);
    *scale *= signed_byte(r->at.nibble_subs ? subs & 15 * EACH_BYTE : subs, group % 4);
    if (f->has_min)
        *addend *=
            signed_byte(r->at.nibble_subs ? subs >> 4 & 15 * EACH_BYTE
                                          : load_line(lanes_at(r, r->at.sub_mins), group / 4),
                        group % 4);
}

// The codes of the quad at `index` of the record, as signed bytes.
QT_INLINE vuint quad_values(const struct record_rows *r, int index, vuint codes) {
    const struct qt_format *f = r->format;
    if (r->at.units > r->at.signs)
        codes |= -(load_line(lanes_at(r, r->at.signs), 0) >> index / 8 & 1) & 4 * EACH_BYTE;
    if (!r->expanded && !f->step)
        return (vuint)look_up(f->values, (vbyte)codes);
    const int shift = r->expanded ? 0 : __builtin_ctz(f->step); // every step is a power of two
    return (vuint)((vbyte)(codes << shift) - (uint8_t)f->offset);
}

QT_INLINE void dequantize_unit(const struct record_rows *r, int unit, float *to, int height) {
    vuint codes[QUADS] = {0};
    unit_codes(lanes_at(r, r->at.units + unit * r->at.stored_bits * QT_LINE), r->at.stored_bits,
               codes);
    for (int half = 0; half < QT_UNIT; half += 16) {
        vfloat scale, addend;
        find_factors(r, unit * QT_UNIT + half, &scale, &addend);
        for (int i = half; i < half + 16; i += 4) {
            const vuint values = quad_values(r, unit * QT_UNIT + i, codes[i / 4]);
            QT_UNROLL
            for (int j = 0; j < 4; j++)
                store(to + (i + j) * height, add_product(addend, scale, signed_byte(values, j)));
        }
    }
}

QT_INLINE void dequantize_tiles(enum qt_layout layout, const struct qt_job *job, int height) {
    const struct qt_format format = *job->format; // a copy, which no store can change
    struct record_rows r = {&format, qt_record_of(&format, layout), layout == QT_EXPANDED, NULL, 0};
    for (int row = 0; row < height; row += LANES) {
        float *to = (float *)job->panel + row;
        r.record = job->tiles[row / QT_TILE_ROWS];
        r.first_row = row % QT_TILE_ROWS;
        for (int start = 0; start < job->depth; start += format.block, r.record += r.at.bytes)
            for (int unit = 0; unit < format.block / QT_UNIT; unit++, to += QT_UNIT * height)
                dequantize_unit(&r, unit, to, height);
    }
}
