// How a format's sums are formed on x86, and the quantized activations that go with that.
//
// Weights are unsigned bytes, value + offset, and activations signed ones. An accumulator starts
// at -offset * the sum of its activations, so it ends at the true sum of its run of weights.
#pragma once

#include "kernels/kernel.h"

enum qt_engine {
    QT_PAIRS,  // vpmaddubsw: two 16-bit sums in a row's lane
    QT_QUADS,  // vpdpbusd: one 32-bit sum
    QT_FOLDED, // vpdpbusd on weights that hold their sub-scales
};

// Formats with equal schemes share the code that multiplies a panel.
struct qt_x86_scheme {
    int run;       // weights that an accumulator sums before it is drained: 8, 16, 32 or 256
    int group;     // weights per sub-scale that is applied to sums; 0: none
    int min_group; // weights per min or sub_min; 0: none
    int span;      // weights per float scale; 256 only with one activation scale for them all
    bool halves;   // accumulators are 16 bits wide
    bool biased;   // accumulators start from the activations' sums, and not from 0
    // Weights stay signed and pass their signs to the activations. vpmaddubsw would saturate on
    // biased ones, but 2 * 128 * 127 fits.
    bool moves_signs;
};

// What is added to a weight to make it unsigned. With the sub-scale folded in, Q2_K's weights need
// nothing. Q3_K's reach +128, so they are negated and then biased by 128.
QT_INLINE int qt_bias(const struct qt_format *f, enum qt_engine engine) {
    return engine == QT_FOLDED && f->offset ? 128 : f->offset;
}

QT_INLINE struct qt_x86_scheme qt_x86_scheme_of(const struct qt_format *f, enum qt_engine engine) {
    struct qt_x86_scheme s = {.group = engine == QT_FOLDED ? 0 : f->group, .span = f->span};
    s.min_group = !f->has_min ? 0 : f->group ? f->group : f->span;
    s.run = s.group ? s.group : f->span == QT_SUPERBLOCK ? QT_SUPERBLOCK : QT_MIN(f->span, QT_UNIT);
    s.moves_signs = engine == QT_PAIRS && (f->max_value + f->offset) * 127 * 2 > INT16_MAX;
    s.halves = engine == QT_PAIRS && !s.moves_signs;
    s.biased = f->offset && !s.moves_signs;
    // Each 16-bit half of a lane sums half of the run. It may wrap on the way, but must end in
    // range.
    if (s.halves && s.run / 2 * f->max_value * 127 > INT16_MAX)
        s.run = 8 * f->max_value * 127 > INT16_MAX ? 8 : 16;
    return s;
}

QT_INLINE bool qt_same_scheme(struct qt_x86_scheme a, struct qt_x86_scheme b) {
    return a.run == b.run && a.group == b.group && a.min_group == b.min_group && a.span == b.span &&
           a.halves == b.halves && a.biased == b.biased && a.moves_signs == b.moves_signs;
}

// One column's superblock. A tile's superblock is one of these for each of its columns.
struct qt_column {
    int8_t codes[QT_SUPERBLOCK];
    float scales[8]; // per 32 activations
    union {
        float scaled_sums[8]; // per 32, for a min per 32
        int16_t sums[16];     // per sub_min, each four in the order 0, 2, 1, 3
    };
    int32_t starts[]; // what each run's accumulator starts at: 32 bits, or twice 16
};

QT_INLINE size_t qt_column_bytes(struct qt_x86_scheme s) {
    const size_t starts = s.biased ? QT_SUPERBLOCK / s.run * sizeof(int32_t) : 0;
    return sizeof(struct qt_column) + QT_DIV_UP(starts, QT_LINE) * QT_LINE;
}

// A qt_quantize_fn for tiles of `width` columns. Needs AVX2.
void qt_quantize_x86(const struct qt_format *f, enum qt_engine engine, int width,
                     const float *const *x, int columns, int depth, void *out);
