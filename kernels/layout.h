// The packed layout, shared by all instruction sets.
//
// A tile is 16 rows. Nearly all of it is 64-byte lines, in which each row owns a 4-byte lane:
//
//     | row 0: 4 bytes | row 1: 4 bytes | ... | row 15: 4 bytes |
//
// A tile is one record per block of the format, in order of k; tiles follow one another. Records
// are 16-byte aligned. Rows that pad the last tile repeat the last real row.
//
//     scales    per span: 16 halves, or 16 bytes for E8M0 and E4M3
//     mins      16 halves                                                 (formats with a min)
//     subs      a line per 4 groups; byte j of a lane is group 4 * line + j  (with sub-scales)
//     sub_mins  the same, or the high nibbles of `subs` where both fit four bits (Q2_K)
//     signs     one line; bit j of a lane is code bit 2 of weights 8j to 8j + 7  (IQ1_M)
//     units     per 32 weights, one line for each stored bit
//
// A quad is 4 weights that follow each other in a row, one per byte of a lane. A unit holds quads
// 0 to 7 in planes. In a plane of w bits, quad q is in line q % w, at bit (q / w) * w.
//
//     1, 2, 4, 8 bits   one plane
//     5, 6 bits         the low four bits, then a plane for the rest
//     3 bits            a 4-bit plane without its last line: bit j of the codes of quads 3 and 7
//                       fills the spare bits, 3 and 7, of line j
//
// The expanded layout is the same with 8 stored bits that hold value + offset, and no signs.
#pragma once

#include "kernels/block.h"

enum qt_layout { QT_NATIVE, QT_PACKED, QT_EXPANDED, QT_LAYOUT_COUNT };

enum { QT_TILE_ROWS = 16, QT_LINE = 64, QT_UNIT = 32 };

// Byte offsets in a record; the scales are at 0.
struct qt_record {
    int mins, subs, sub_mins, signs, units;
    int bytes;
    int stored_bits; // and so lines per unit
    int scale_bytes; // of one row's scale
    bool nibble_subs;
};

QT_INLINE struct qt_record qt_record_of(const struct qt_format *f, enum qt_layout layout) {
    const bool has_signs = f->octet_signs && layout == QT_PACKED;
    const int sub_bytes = f->group ? f->block / f->group * QT_TILE_ROWS : 0;
    struct qt_record r;
    r.stored_bits = layout == QT_EXPANDED ? 8 : f->code_bits - has_signs;
    r.scale_bytes = f->scale_type == QT_SCALE_F16 ? 2 : 1;
    r.nibble_subs = f->has_min && f->group && f->max_sub < 16;
    r.mins = f->block / f->span * QT_TILE_ROWS * r.scale_bytes;
    r.subs = r.mins + (f->has_min ? QT_TILE_ROWS * 2 : 0);
    r.sub_mins = r.subs + (r.nibble_subs ? 0 : sub_bytes);
    r.signs = r.sub_mins + (f->has_min ? sub_bytes : 0);
    r.units = r.signs + (has_signs ? QT_LINE : 0);
    r.bytes = r.units + f->block / QT_UNIT * r.stored_bits * QT_LINE;
    return r;
}

// Bytes of one packed or expanded tile of `depth` weights per row.
QT_INLINE size_t qt_tile_bytes(const struct qt_format *f, enum qt_layout layout, int64_t depth) {
    return (size_t)(depth / f->block) * (size_t)qt_record_of(f, layout).bytes;
}

// Bytes of an m by k matrix in any layout. A matrix of floats is never packed, and keeps its size.
size_t qt_matrix_bytes(enum qt_format_id format, enum qt_layout layout, int64_t m, int64_t k);

// Transcodes 1 to 16 rows of the file's blocks into a tile.
void qt_pack_tile(enum qt_format_id format, enum qt_layout layout, const void *blocks,
                  size_t row_stride, int rows, int64_t depth, void *tile);

// Transcodes share `ith` of `nth` of a matrix. `out` is 64-byte aligned. A share is the rows that
// the same thread multiplies first, so that on NUMA machines its pages land near it.
void qt_pack(enum qt_format_id format, enum qt_layout layout, const void *blocks, size_t row_stride,
             int64_t m, int64_t k, void *out, int ith, int nth);
