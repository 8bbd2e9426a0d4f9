// The operands of the panel kernels. Weights (16 rows) and activations (8 columns) are laid out
// alike, as lines with one 4-byte lane per row or column. A chunk is the depth that is summed in
// integers before the accumulators are drained:
//
//     scale    1 line            floats
//     terms    1, 8 or 16 lines  what corrects the sum; padded, so that the steps start evenly
//     steps    a line per GER    4 bytes of k per lane, or 2 int16 (k, k + 2; then k + 1, k + 3)
//
// xvi8ger4pp multiplies a signed side by an unsigned one, whose bytes carry a bias. There the term
// is -bias, and on the signed side it is the sum of the chunk's bytes, both as int16 beside a zero:
// their outer product starts the accumulator and cancels the bias exactly. Formats with a min have
// no bias. Their terms are floats, per group: -min, and activation scale * sum of activations.
#pragma once

#include "kernels/kernel.h"

enum { QT_PANEL_COLUMNS = 8, QT_COLUMN_LINE = 4 * QT_PANEL_COLUMNS };

struct qt_power_scheme {
    int id;
    int chunk;
    int min_terms; // 0 without a min
    bool flipped;  // weights on the signed side, against activations + 128
    bool wide;     // int16 on both sides, signed
};

// clang-format off
#define QT_STANDARD_SHAPES(X) \
    X(biased16,  .chunk = 16) \
    X(biased32,  .chunk = 32) \
    X(biased256, .chunk = 256) \
    X(flipped16, .chunk = 16, .flipped = true) \
    X(flipped32, .chunk = 32, .flipped = true) \
    X(min16,     .chunk = 16, .min_terms = 1) \
    X(min32,     .chunk = 32, .min_terms = 1)

// `deep` uses biased256 too.
#define QT_DEEP_SHAPES(X) \
    X(min256,      .chunk = 256, .min_terms = 16) \
    X(wide256,     .chunk = 256, .wide = true) \
    X(wide_min256, .chunk = 256, .wide = true, .min_terms = 8)

#define QT_SHAPE_ID(name, ...) QT_SHAPE_##name,
enum { QT_STANDARD_SHAPES(QT_SHAPE_ID) QT_DEEP_SHAPES(QT_SHAPE_ID) QT_SHAPE_COUNT };

#define QT_SHAPE_ROW(name, ...) {.id = QT_SHAPE_##name, __VA_ARGS__},
static const struct qt_power_scheme qt_shapes[] = {
    QT_STANDARD_SHAPES(QT_SHAPE_ROW) QT_DEEP_SHAPES(QT_SHAPE_ROW)
};
// clang-format on

// Weights that share one sub-scale, one scale and one activation scale.
QT_INLINE int qt_group_of(const struct qt_format *f) {
    return f->group ? f->group : QT_MIN(f->span, f->activation_block);
}

QT_INLINE const struct qt_power_scheme *qt_shape_of(const struct qt_format *f, bool deep) {
    const int group = qt_group_of(f);
    if (deep && f->max_sub * f->max_value > 128)
        return &qt_shapes[f->has_min ? QT_SHAPE_wide_min256 : QT_SHAPE_wide256];
    if (deep || group == 256)
        return &qt_shapes[f->has_min ? QT_SHAPE_min256 : QT_SHAPE_biased256];
    if (f->has_min)
        return &qt_shapes[group == 16 ? QT_SHAPE_min16 : QT_SHAPE_min32];
    if (f->step)
        return &qt_shapes[group == 16 ? QT_SHAPE_biased16 : QT_SHAPE_biased32];
    return &qt_shapes[group == 16 ? QT_SHAPE_flipped16 : QT_SHAPE_flipped32];
}

QT_INLINE bool qt_is_biased(const struct qt_power_scheme *s) {
    return !s->min_terms && !s->wide;
}

QT_INLINE int qt_header_lines(const struct qt_power_scheme *s) {
    return (s->min_terms + 2) / 2 * 2;
}

QT_INLINE int qt_steps(const struct qt_power_scheme *s) {
    return s->chunk / (s->wide ? 2 : 4);
}

QT_INLINE int qt_chunk_lines(const struct qt_power_scheme *s) {
    return qt_header_lines(s) + qt_steps(s);
}

qt_quantize_fn qt_mma_quantize_standard, qt_mma_quantize_deep;

// NULL if there is none for the format.
qt_job_fn *qt_mma_unpacker(const struct qt_format *f, enum qt_layout layout, bool deep);
