// The weights of one superblock as the multiply takes them, from packed tiles or from a panel.
//
// In a panel, a superblock is a series of slots, and a slot has one lane for each row:
//
//     8 units   each has 8 slots of quads, and then up to two: the factors of its halves, or
//               its scale and min
//     tail      the scale, the min and pairs of sub_mins, for formats with one scale per superblock
#pragma once

#include "kernels/x86/packed.h"

enum { UNITS = QT_SUPERBLOCK / QT_UNIT, QUADS = QT_UNIT / 4 };

struct weights {
    const struct qt_format *f;
    enum qt_engine engine;
    struct qt_x86_scheme scheme;
    int vectors;
    int first_row; // in the first tile
    bool unpacked;
    const uint8_t *panel, *const *tiles;
    size_t offset; // of the superblock in each tile
};

QT_INLINE int unit_slots(struct qt_x86_scheme s) {
    if (s.span == QT_SUPERBLOCK)
        return QUADS + (s.group ? QT_UNIT / s.group : 0);
    return QUADS + (s.span < QT_UNIT || s.min_group ? 2 : 1);
}

QT_INLINE int sub_min_pairs(struct qt_x86_scheme s) {
    return s.span == QT_SUPERBLOCK && s.min_group ? QT_SUPERBLOCK / s.min_group / 2 : 0;
}

QT_INLINE int superblock_slots(struct qt_x86_scheme s) {
    return UNITS * unit_slots(s) + (s.span < QT_SUPERBLOCK ? 0
                                    : s.min_group          ? 2 + sub_min_pairs(s)
                                                           : 1);
}

// The slots of the tail are addressed as those of a ninth unit.
QT_INLINE size_t slot_offset(const struct weights *w, size_t unit, int slot, int v) {
    return ((unit * unit_slots(w->scheme) + slot) * w->vectors + v) * sizeof(vlanes);
}

QT_INLINE vlanes load_slot(const struct weights *w, size_t unit, int slot, int v) {
    return load_lanes(w->panel + slot_offset(w, unit, slot, v));
}

QT_INLINE struct weights first_superblock(const struct qt_job *job, const struct qt_format *f,
                                          enum qt_engine engine, int rows, bool unpacked) {
    return (struct weights){f,
                            engine,
                            qt_x86_scheme_of(f, engine),
                            rows / LANES,
                            .unpacked = unpacked,
                            .panel = job->panel,
                            .tiles = job->tiles};
}

QT_INLINE void next_superblock(struct weights *w) {
    w->panel += w->unpacked ? slot_offset(w, 0, superblock_slots(w->scheme), 0) : 0;
    w->offset += qt_tile_bytes(w->f, QT_PACKED, QT_SUPERBLOCK);
}

QT_INLINE struct rows rows_of(const struct weights *w, int v) {
    return (struct rows){w->f, w->tiles[v * LANES / QT_TILE_ROWS] + w->offset,
                         w->first_row + v * LANES % QT_TILE_ROWS};
}

QT_INLINE vlanes in_both_halves(vlanes v) {
    return v << 16 | (v & 0xffff);
}

// sub * value, or with an offset 128 - sub * value. One 16-bit multiply serves two codes: each
// result ends between 0 and 255, so nothing carries from the low byte into the high one.
QT_INLINE vlanes folded_quad(struct rows rows, size_t unit, int quad) {
    const vhalves codes = (vhalves)packed_codes(rows, unit, quad, 0);
    const vhalves sub = (vhalves)in_both_halves(packed_sub(rows, 2 * unit + quad / 4));
    if (!rows.f->offset)
        return (vlanes)(codes * sub);
    return (vlanes)(((uint16_t)(rows.f->offset * 0x0101) - codes) * sub + 0x8080);
}

QT_INLINE vlanes weight_quad(const struct weights *w, int v, size_t unit, int quad) {
    if (w->unpacked)
        return load_slot(w, unit, quad, v);
    if (w->engine == QT_FOLDED)
        return folded_quad(rows_of(w, v), unit, quad);
    return packed_values(rows_of(w, v), unit, quad, !w->scheme.moves_signs);
}

// The sub-scale of a unit's part: in both halves for 16-bit sums, else as a float.
QT_INLINE vlanes weight_sub(const struct weights *w, int v, size_t unit, int part) {
    if (w->unpacked)
        return load_slot(w, unit, QUADS + part, v);
    const vlanes sub = packed_sub(rows_of(w, v), unit * (QT_UNIT / w->scheme.group) + part);
    return w->scheme.halves ? in_both_halves(sub) : (vlanes)to_floats(sub);
}

QT_INLINE vfloats weight_scale(const struct weights *w, int v, size_t unit, int part) {
    if (w->unpacked)
        return (vfloats)(w->scheme.span == QT_SUPERBLOCK ? load_slot(w, UNITS, 0, v)
                                                         : load_slot(w, unit, QUADS + part, v));
    const vfloats scale = packed_scale(rows_of(w, v), unit * QT_UNIT + part * QT_UNIT / 2);
    return w->engine == QT_FOLDED && w->f->offset ? -scale : scale;
}

QT_INLINE vfloats weight_min(const struct weights *w, int v, size_t unit) {
    if (w->unpacked)
        return (vfloats)(w->scheme.span == QT_SUPERBLOCK ? load_slot(w, UNITS, 1, v)
                                                         : load_slot(w, unit, QUADS + 1, v));
    return packed_min(rows_of(w, v), unit);
}

QT_INLINE vlanes weight_sub_mins(const struct weights *w, int v, int pair) {
    return w->unpacked ? load_slot(w, UNITS, 2 + pair, v) : packed_sub_mins(rows_of(w, v), pair);
}
