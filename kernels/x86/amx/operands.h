// What the standard and the deep kernel share. An A tile is 16 columns of activations. A B tile is
// 16 rows of weights: each vector of quads, with a row on each lane, is one row of it. So a row of
// a C tile is the sums of one column, and is one vector too.
#pragma once

#include "kernels/x86/amx/amx.h"
#include "kernels/x86/amx/instructions.h"
#include "kernels/x86/weights.h"

enum { MAX_PAIRS = 8 };

// Tiles multiply signed weights, so nothing has to undo a bias. A column is therefore quantized as
// for a format that needs the same scales and sums, and has no offset.
QT_INLINE const struct qt_format *quantized_like(const struct qt_format *f) {
    return &qt_formats[f->span < QT_SUPERBLOCK ? QT_Q4_1 : f->id == QT_Q2_K ? QT_Q2_K : QT_Q4_K];
}

QT_INLINE struct qt_kernel describe_tile(const struct qt_format *f, int size) {
    return (struct qt_kernel){.rows = size,
                              .columns = size,
                              .activation_bytes = size * sizeof(struct qt_column),
                              .activation_key = quantized_like(f)->id,
                              .bundles = qt_unbundled(sizeof(struct qt_column))};
}

QT_INLINE vlanes signed_values(struct rows rows, size_t unit, int quad) {
    if (!rows.f->octet_signs)
        return packed_values(rows, unit, quad, false);
    return (vlanes)VECTOR(sub_epi8)((vinteger)packed_values(rows, unit, quad, true),
                                    VECTOR(set1_epi8)((char)rows.f->offset));
}

// The mins of a K format's superblock. Their products are too few to be worth a tile.
struct sub_mins {
    vlanes min;
    vlanes pairs[MAX_PAIRS];
};

QT_INLINE int pairs_of(const struct qt_format *f) {
    return f->has_min && f->group ? QT_SUPERBLOCK / f->group / 2 : 0;
}

QT_INLINE void unpack_sub_mins(struct rows rows, struct sub_mins *out) {
    out->min = (vlanes)packed_min(rows, 0);
    QT_UNROLL
    for (int pair = 0; pair < pairs_of(rows.f); pair++)
        out->pairs[pair] = packed_sub_mins(rows, pair);
}

// sum - min * the sum over all groups of sub_min * the group's activations
QT_INLINE vfloats less_sub_mins(vfloats sum, const struct sub_mins *mins, int pairs,
                                const struct qt_column *column) {
    vlanes ints = multiply_halves(mins->pairs[0], all_lanes(qt_load32(column->sums)));
    QT_UNROLL
    for (int pair = 1; pair < pairs; pair++)
        ints = add_halves(ints, mins->pairs[pair], all_lanes(qt_load32(column->sums + 2 * pair)));
    return fused_minus(to_floats(ints), (vfloats)mins->min, sum);
}

QT_INLINE void prefetch_lines(const uint8_t **ahead, int lines) {
    for (int i = 0; i < lines; i++, *ahead += QT_LINE)
        __builtin_prefetch(*ahead, 0, 2);
}
