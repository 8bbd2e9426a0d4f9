// From the file's blocks to the packed and expanded layouts, four rows at a time.
#include "kernels/formats/packers.h"
#include "kernels/lanes.h"

enum { ROWS = QT_LANE_ROWS };

QT_INLINE void gather_lanes(const struct qt_block *blocks, size_t offset, qt_u32x4 *lanes) {
    const uint8_t *rows[ROWS];
    QT_UNROLL
    for (int row = 0; row < ROWS; row++)
        rows[row] = (const uint8_t *)&blocks[row];
    qt_gather_lanes(rows, offset, lanes);
}

// One line of the plane that holds `width` bits of each code, from bit `first` up.
QT_INLINE qt_u32x4 plane_line(const qt_u32x4 *quads, int first, int width, int line) {
    const uint32_t mask = ((1u << width) - 1) * 0x01010101u;
    qt_u32x4 lanes = {0};
    QT_UNROLL
    for (int field = 0; field < 8 / width; field++)
        lanes |= (quads[field * width + line] >> first & mask) << field * width;
    return lanes;
}

QT_INLINE void store_unit(const qt_u32x4 *quads, int bits, uint8_t *lines) {
    QT_UNROLL
    for (int line = 0; line < bits; line++) {
        qt_u32x4 lanes;
        if (bits == 3)
            lanes = plane_line(quads, 0, 4, line) |
                    (plane_line(quads, 0, 4, 3) >> line & 0x11111111) << 3;
        else if (bits == 5 || bits == 6)
            lanes =
                line < 4 ? plane_line(quads, 0, 4, line) : plane_line(quads, 4, bits - 4, line - 4);
        else
            lanes = plane_line(quads, 0, bits, line);
        qt_store_line(lines, line, lanes);
    }
}

QT_INLINE void store_units(const struct qt_block *blocks, const struct qt_format *f,
                           const struct qt_record *r, int bits, int weights, uint8_t *lanes) {
    const int block = f->block, record_bytes = r->bytes;
    for (int start = 0; start < weights; start += block, lanes += record_bytes) {
        for (int unit = 0; unit < block / QT_UNIT; unit++) {
            const size_t codes = offsetof(struct qt_block, codes) + start + unit * QT_UNIT;
            qt_u32x4 quads[8];
            gather_lanes(blocks, codes, quads);
            gather_lanes(blocks, codes + 16, quads + 4);
            store_unit(quads, bits, lanes + unit * bits * QT_LINE);
        }
    }
}

static void store_codes(const struct qt_block *blocks, const struct qt_format *f,
                        const struct qt_record *r, int weights, uint8_t *lanes) {
    QT_UNROLL
    for (int bits = 1; bits <= 8; bits++) // makes the width a constant in each copy
        if (bits == r->stored_bits && bits != 7)
            store_units(blocks, f, r, bits, weights, lanes + r->units);
}

static void store_subs(const struct qt_block *blocks, const struct qt_format *f,
                       const struct qt_record *r, uint8_t *lanes) {
    qt_u32x4 subs[4], mins[4];
    gather_lanes(blocks, offsetof(struct qt_block, sub), subs);
    gather_lanes(blocks, offsetof(struct qt_block, sub_min), mins);
    for (int line = 0; line < (f->group == 16 ? 4 : 2); line++) {
        qt_store_line(lanes + r->subs, line,
                      r->nibble_subs ? subs[line] | mins[line] << 4 : subs[line]);
        if (f->has_min && !r->nibble_subs)
            qt_store_line(lanes + r->sub_mins, line, mins[line]);
    }
}

static void store_signs(const struct qt_block *blocks, uint8_t *line) {
    for (int row = 0; row < ROWS; row++) {
        uint32_t signs = 0;
        QT_UNROLL
        for (int octet = 0; octet < 32; octet++)
            signs |= (uint32_t)(blocks[row].codes[8 * octet] >> 2) << octet;
        qt_store32(line + 4 * row, signs);
    }
}

static void store_scales(const struct qt_block *blocks, const struct qt_format *f,
                         const struct qt_record *r, int weights, int first_row, uint8_t *record) {
    const int spans = f->block / f->span;
    for (int index = 0; index * f->block < weights; index++, record += r->bytes) {
        QT_UNROLL
        for (int row = 0; row < ROWS; row++) {
            const int lane = first_row + row;
            if (r->scale_bytes == 2)
                memcpy(record + 2 * lane, &blocks[row].scale[index], 2);
            else
                for (int span = 0; span < spans; span++)
                    record[span * QT_TILE_ROWS + lane] =
                        (uint8_t)blocks[row].scale[index * spans + span];
            if (f->has_min)
                memcpy(record + r->mins + 2 * lane, &blocks[row].min[index], 2);
        }
    }
}

static void expand_codes(const struct qt_format *f, int weights, struct qt_block *block) {
    if (f->step != 1)
        for (int i = 0; i < weights; i++)
            block->codes[i] = (uint8_t)(qt_value(f, block->codes[i]) + f->offset);
}

static void pack_decoded(enum qt_format_id format, enum qt_layout layout,
                         const uint8_t *const *rows, int64_t depth, uint8_t *tile) {
    const struct qt_format *f = &qt_formats[format];
    const struct qt_record r = qt_record_of(f, layout);
    const size_t source_step = qt_row_bytes(format, QT_SUPERBLOCK);
    const size_t record_step = qt_tile_bytes(f, layout, QT_SUPERBLOCK);
    struct qt_block decoded[ROWS] = {0};
    for (int first = 0; first < QT_TILE_ROWS; first += ROWS) {
        size_t source = 0;
        uint8_t *record = tile;
        for (int64_t start = 0; start < depth; start += QT_SUPERBLOCK) {
            const int weights = (int)QT_MIN(depth - start, QT_SUPERBLOCK);
            for (int row = 0; row < ROWS; row++) {
                qt_decode(format, rows[first + row] + source, weights, &decoded[row]);
                if (layout == QT_EXPANDED)
                    expand_codes(f, weights, &decoded[row]);
            }
            uint8_t *lanes = record + 4 * first;
            store_scales(decoded, f, &r, weights, first, record);
            if (f->group)
                store_subs(decoded, f, &r, lanes);
            if (r.units > r.signs)
                store_signs(decoded, lanes + r.signs);
            store_codes(decoded, f, &r, weights, lanes);
            source += source_step;
            record += record_step;
        }
    }
}

void qt_pack_tile(enum qt_format_id format, enum qt_layout layout, const void *blocks,
                  size_t row_stride, int rows, int64_t depth, void *tile) {
    const uint8_t *starts[QT_TILE_ROWS];
    for (int row = 0; row < QT_TILE_ROWS; row++)
        starts[row] = (const uint8_t *)blocks + QT_MIN(row, rows - 1) * row_stride;
    if (layout == QT_PACKED && qt_packers[format])
        qt_packers[format](starts, depth, QT_TILE_ROWS * row_stride, tile);
    else
        pack_decoded(format, layout, starts, depth, tile);
}

size_t qt_matrix_bytes(enum qt_format_id format, enum qt_layout layout, int64_t m, int64_t k) {
    if (layout == QT_NATIVE || qt_formats[format].is_float)
        return (size_t)m * qt_row_bytes(format, k);
    return (size_t)QT_DIV_UP(m, QT_TILE_ROWS) * qt_tile_bytes(&qt_formats[format], layout, k);
}

void qt_pack(enum qt_format_id format, enum qt_layout layout, const void *blocks, size_t row_stride,
             int64_t m, int64_t k, void *out, int ith, int nth) {
    const int64_t tiles = QT_DIV_UP(m, QT_TILE_ROWS);
    const size_t tile_bytes = qt_tile_bytes(&qt_formats[format], layout, k);
    for (int64_t tile = tiles * ith / nth; tile < tiles * (ith + 1) / nth; tile++) {
        const int64_t row = tile * QT_TILE_ROWS;
        qt_pack_tile(format, layout, (const uint8_t *)blocks + row * row_stride, row_stride,
                     (int)QT_MIN(m - row, QT_TILE_ROWS), k, (uint8_t *)out + tile * tile_bytes);
    }
}
