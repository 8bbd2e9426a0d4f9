// The operands of the panel kernels. Weights (16 rows) and activations (8 columns) are laid out
// alike, as lines with one 4-byte lane per row or column. A chunk is the depth that is summed in
// integers before the accumulators are drained:
//
//     scale    1 line            floats
//     terms    1, 8 or 16 lines  what corrects the sum; padded, so that the steps start evenly
//     steps    a line per GER    4 bytes of k per lane, or 2 int16 (k, k + 2; then k + 1, k + 3)
//
// A GER is an outer-product instruction. xvi8ger4pp multiplies signed bytes by unsigned ones, so
// one operand carries a bias. That operand's term is -bias, and the other's is the sum of the
// chunk's bytes, each as an int16 beside a zero. Their outer product starts the accumulator, and
// cancels the bias exactly. Formats with a min have no bias. Their terms are floats, one per group:
// -min, and the activation scale times the sum of the activations.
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
#define QT_STANDARD_SCHEMES(X) \
    X(biased16,  .chunk = 16) \
    X(biased32,  .chunk = 32) \
    X(biased256, .chunk = 256) \
    X(flipped16, .chunk = 16, .flipped = true) \
    X(flipped32, .chunk = 32, .flipped = true) \
    X(min16,     .chunk = 16, .min_terms = 1) \
    X(min32,     .chunk = 32, .min_terms = 1)

// `deep` uses biased256 too.
#define QT_DEEP_SCHEMES(X) \
    X(min256,      .chunk = 256, .min_terms = 16) \
    X(wide256,     .chunk = 256, .wide = true) \
    X(wide_min256, .chunk = 256, .wide = true, .min_terms = 8)

#define QT_POWER_SCHEME_ID(name, ...) QT_POWER_SCHEME_##name,
enum {
    QT_STANDARD_SCHEMES(QT_POWER_SCHEME_ID) QT_DEEP_SCHEMES(QT_POWER_SCHEME_ID)
    QT_POWER_SCHEME_COUNT
};

#define QT_POWER_SCHEME_ROW(name, ...) {.id = QT_POWER_SCHEME_##name, __VA_ARGS__},
static const struct qt_power_scheme qt_power_schemes[] = {
    QT_STANDARD_SCHEMES(QT_POWER_SCHEME_ROW) QT_DEEP_SCHEMES(QT_POWER_SCHEME_ROW)
};
// clang-format on

// The number of weights that share one sub-scale, one scale and one activation scale.
QT_INLINE int qt_group_of(const struct qt_format *f) {
    return f->group ? f->group : QT_MIN(f->span, f->activation_block);
}

QT_INLINE const struct qt_power_scheme *qt_power_scheme_of(const struct qt_format *f, bool deep) {
    const int group = qt_group_of(f);
    if (deep && f->max_sub * f->max_value > 128)
        return &qt_power_schemes[f->has_min ? QT_POWER_SCHEME_wide_min256
                                            : QT_POWER_SCHEME_wide256];
    if (deep || group == 256)
        return &qt_power_schemes[f->has_min ? QT_POWER_SCHEME_min256 : QT_POWER_SCHEME_biased256];
    if (f->has_min)
        return &qt_power_schemes[group == 16 ? QT_POWER_SCHEME_min16 : QT_POWER_SCHEME_min32];
    if (f->step)
        return &qt_power_schemes[group == 16 ? QT_POWER_SCHEME_biased16 : QT_POWER_SCHEME_biased32];
    return &qt_power_schemes[group == 16 ? QT_POWER_SCHEME_flipped16 : QT_POWER_SCHEME_flipped32];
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
