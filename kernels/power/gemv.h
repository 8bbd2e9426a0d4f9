// Multiplies a tile by 1 or 4 columns straight from its codes, with vector or MMA instructions.
//
// Weights are the unsigned operand, as value + offset, and each integer sum starts from -offset *
// the sum of its activations. Sub-scales and sub-mins are applied in int32, where the largest
// total, 256 * 127 * 128 * 32, fits. So sums become floats only once per scale.
#pragma once

#include "kernels/power/panel.h"
#include "kernels/power/weights.h"

// A superblock of activations consists of lines with a 4-byte lane per column. These are the
// numbers of the lines at which its parts start.
enum {
    QT_GEMV_QUADS = 0,   // 4 activations
    QT_GEMV_SCALES = 64, // per group: a float
    QT_GEMV_SUMS = 80,   // per group: an int16 beside a zero
    // Per group, -offset * sum as an int32; with a min, scale * sum as a float. With sub-mins, per
    // 4 groups, the int16 sums of groups 0 and 2, then of groups 1 and 3.
    QT_GEMV_TERMS = 96,
    QT_GEMV_LINES = 112,
};

// The vector kernels' lines have one lane, and the MMA kernels' have four.
qt_quantize_fn qt_gemv_quantize1, qt_gemv_quantize4;

// With one column, three of an accumulator's four rows would be idle. This layout gives them the
// next three groups, so that one drain serves four groups. The quads of group g are in lane g % 4,
// with zeros in the other lanes. Its sum is in the same lane of line g / 4 * 4.
qt_quantize_fn qt_gemv_quantize_spread;

struct qt_gemv {
    const struct qt_format *f;
    enum qt_layout layout;
    int columns;
    bool mma;
};

// The current position in the weights and in the activations.
struct qt_gemv_cursor {
    const uint8_t *record;
    const uint8_t *quads;  // of the activations, at the next unit
    const uint8_t *groups; // the superblock, plus a line for each group that is done
};

QT_INLINE int qt_gemv_line_bytes(struct qt_gemv g) {
    return g.mma ? QT_VECTOR : 4;
}

// The number of groups that are summed before the accumulator is read out.
QT_INLINE int qt_gemv_spread(struct qt_gemv g) {
    return g.mma && g.columns == 1 && g.f->group ? 4 : 1;
}

QT_INLINE u8x16 qt_gemv_lane(struct qt_gemv g, const uint8_t *lines, int line, int column) {
    return qt_load_splat(lines + line * qt_gemv_line_bytes(g) + 4 * column);
}

QT_INLINE u8x16 qt_gemv_line(struct qt_gemv g, const uint8_t *lines, int line) {
    return g.mma ? qt_load(lines + line * QT_VECTOR) : qt_gemv_lane(g, lines, line, 0);
}

// Sums value * activation over the group, or groups, that start at quad `first` of `unit`.
QT_INLINE void qt_gemv_dots(struct qt_gemv g, const struct qt_code_tables *decoder,
                            const struct qt_gemv_cursor *at, int unit, int first,
                            i32x4 dots[QT_QUARTERS][4]) {
    const int depth = qt_group_of(g.f) * qt_gemv_spread(g), quads = QT_MIN(depth, QT_UNIT) / 4;
    __vector_quad acc[QT_QUARTERS];
    if (g.mma)
        qt_keep_order();
    QT_UNROLL
    for (int q = 0; q < QT_QUARTERS; q++) {
        if (!g.mma)
            dots[q][0] =
                g.f->offset ? (i32x4)qt_gemv_line(g, at->groups, QT_GEMV_TERMS) : (i32x4){0};
        else if (depth > QT_UNIT)
            __builtin_mma_xxsetaccz(&acc[q]);
    }
    for (int u = 0; u < QT_DIV_UP(depth, QT_UNIT); u++) {
        QT_UNROLL
        for (int i = 0; i < quads; i++) {
            u8x16 x = qt_gemv_line(g, at->quads, u * 8 + first + i);
            QT_UNROLL
            for (int q = 0; q < QT_QUARTERS; q++) {
                u8x16 w = qt_quad(g.f, g.layout, decoder, at->record, unit + u, first + i, q);
                if (g.mma && i == 0 && depth <= QT_UNIT)
                    __builtin_mma_xvi8ger4(&acc[q], x, w);
                else if (g.mma)
                    __builtin_mma_xvi8ger4pp(&acc[q], x, w);
                else
                    dots[q][0] = vec_msum((i8x16)x, w, dots[q][0]);
            }
        }
    }
    if (!g.mma)
        return;
    // The offset's term is added last. If all accumulators started with it, GCC 12 would copy one
    // to the others, and it does not prime an accumulator again after copying it.
    if (g.f->offset) {
        u8x16 bias = (u8x16)vec_splats(-g.f->offset & 0xffff);
        QT_UNROLL
        for (int q = 0; q < QT_QUARTERS; q++)
            __builtin_mma_xvi16ger2pp(&acc[q], qt_gemv_line(g, at->groups, QT_GEMV_SUMS), bias);
    }
    qt_keep_order();
    QT_UNROLL
    for (int q = 0; q < QT_QUARTERS; q++)
        __builtin_mma_disassemble_acc(dots[q], &acc[q]);
}

// sums += dots * activation scale * weight scale, less the min of a format without sub-mins.
QT_INLINE void qt_gemv_scale(struct qt_gemv g, const uint8_t *record, int span,
                             const uint8_t *groups, i32x4 dots[QT_QUARTERS][4],
                             f32x4 sums[QT_QUARTERS][4]) {
    const int mins = qt_record_of(g.f, g.layout).mins;
    QT_UNROLL
    for (int q = 0; q < QT_QUARTERS; q++) {
        const f32x4 scale = qt_scales(g.f, record, span, q);
        QT_UNROLL
        for (int c = 0; c < g.columns; c++) {
            const f32x4 x_scale = (f32x4)qt_gemv_lane(g, groups, QT_GEMV_SCALES, c);
            sums[q][c] = qt_add_product(sums[q][c], qt_to_float(dots[q][c]) * x_scale, scale);
            if (g.f->has_min && !g.f->group)
                sums[q][c] =
                    qt_add_product(sums[q][c], (f32x4)qt_gemv_lane(g, groups, QT_GEMV_TERMS, c),
                                   -qt_halves_at(record + mins, q));
        }
    }
}

// sums -= min * activation scale * the sum over groups of sub-min * sum of activations.
QT_INLINE void qt_gemv_sub_mins(struct qt_gemv g, const uint8_t *record, const uint8_t *superblock,
                                f32x4 sums[QT_QUARTERS][4]) {
    const struct qt_record r = qt_record_of(g.f, g.layout);
    const int shift = r.nibble_subs ? 4 : 0;
    QT_UNROLL
    for (int q = 0; q < QT_QUARTERS; q++) {
        i32x4 dots[4] = {{0}};
        QT_UNROLL
        for (int group = 0; group < QT_SUPERBLOCK / g.f->group; group += 4) {
            const u16x8 line = (u16x8)qt_sub_line(record + r.sub_mins, group, q);
            const i16x8 even = (i16x8)((line & 255) >> shift), odd = (i16x8)(line >> (8 + shift));
            QT_UNROLL
            for (int c = 0; c < g.columns; c++) {
                const int term = QT_GEMV_TERMS + group / 2;
                dots[c] = vec_msum(even, (i16x8)qt_gemv_lane(g, superblock, term, c), dots[c]);
                dots[c] = vec_msum(odd, (i16x8)qt_gemv_lane(g, superblock, term + 1, c), dots[c]);
            }
        }
        QT_UNROLL
        for (int c = 0; c < g.columns; c++) {
            const f32x4 x_scale = (f32x4)qt_gemv_lane(g, superblock, QT_GEMV_SCALES, c);
            sums[q][c] = qt_add_product(sums[q][c], qt_to_float(dots[c]) * x_scale,
                                        -qt_halves_at(record + r.mins, q));
        }
    }
}

QT_INLINE void qt_gemv_record(struct qt_gemv g, const struct qt_code_tables *decoder,
                              struct qt_gemv_cursor *at, f32x4 sums[QT_QUARTERS][4]) {
    const struct qt_record r = qt_record_of(g.f, g.layout);
    const int spread = qt_gemv_spread(g), depth = qt_group_of(g.f) * spread;
    const int units = QT_DIV_UP(depth, QT_UNIT), line = qt_gemv_line_bytes(g);
    const uint8_t *first_group = at->groups;
    i32x4 block[QT_QUARTERS][4] = {{{0}}};

    for (int unit = 0; unit < g.f->block / QT_UNIT; unit += units) {
        QT_UNROLL
        for (int first = 0; first < QT_UNIT / 4; first += depth / 4) {
            const unsigned start = unit * QT_UNIT + first * 4;
            i32x4 dots[QT_QUARTERS][4];
            qt_gemv_dots(g, decoder, at, unit, first, dots);
            if (g.f->group) {
                QT_UNROLL
                for (int i = 0; i < QT_QUARTERS * g.columns * spread; i++) {
                    const int q = i % QT_QUARTERS, row = i / QT_QUARTERS;
                    const unsigned group = start / depth * spread + row % spread;
                    block[q][row / spread] += dots[q][row] * qt_subs(&r, at->record, group, q);
                }
            } else {
                qt_gemv_scale(g, at->record, start / g.f->span, at->groups, dots, sums);
            }
            at->groups += spread * line;
        }
        at->quads += units * 8 * line;
    }
    if (g.f->group) {
        qt_gemv_scale(g, at->record, 0, first_group, block, sums);
        if (g.f->has_min)
            qt_gemv_sub_mins(g, at->record, first_group, sums);
    }
    at->record += r.bytes;
}

QT_INLINE void qt_gemv(struct qt_gemv g, const struct qt_job *job) {
    const struct qt_code_tables decoder = qt_code_tables_of(g.f, g.f->offset);
    const uint8_t *superblock = job->activations;
    struct qt_gemv_cursor at = {.record = job->tiles[0]};
    f32x4 sums[QT_QUARTERS][4] = {{{0}}};

    for (int left = job->depth; left > 0; left -= QT_SUPERBLOCK) {
        const int depth = g.f->block == QT_SUPERBLOCK ? QT_SUPERBLOCK : QT_MIN(left, QT_SUPERBLOCK);
        at.quads = at.groups = superblock;
        for (int done = 0; done < depth; done += g.f->block)
            qt_gemv_record(g, &decoder, &at, sums);
        superblock += QT_GEMV_LINES * qt_gemv_line_bytes(g);
    }
    float *const out = job->sums;
    QT_UNROLL
    for (int i = 0; i < QT_QUARTERS * g.columns; i++)
        vec_xst(sums[i % QT_QUARTERS][i / QT_QUARTERS], 0, out + 4 * i);
}

#define QT_GEMV_INSTANCE(name, format, layout, columns, mma)                                       \
    static inline void name##_##format(const struct qt_job *job) {                                 \
        qt_gemv((struct qt_gemv){&qt_formats[QT_##format], layout, columns, mma}, job);            \
    }

// Returns false for a format without `multiply`.
static inline bool qt_gemv_kernel(struct qt_gemv g, qt_job_fn *multiply, struct qt_kernel *out) {
    const struct qt_format *f = g.f;
    *out = (struct qt_kernel){
        .rows = QT_TILE_ROWS,
        .columns = g.columns,
        .quantize = g.mma ? qt_gemv_quantize4 : qt_gemv_quantize1,
        .activation_bytes = QT_GEMV_LINES * qt_gemv_line_bytes(g),
        .activation_key =
            qt_group_of(f) << 20 | f->activation_block << 9 | f->offset << 1 | f->has_min,
        .bundles = {g.columns, qt_gemv_line_bytes(g) / g.columns,
                    QT_GEMV_LINES * qt_gemv_line_bytes(g)},
        .multiply = multiply,
    };
    if (qt_gemv_spread(g) > 1)
        out->quantize = qt_gemv_quantize_spread;
    return multiply != NULL;
}
