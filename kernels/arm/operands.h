// The layouts of the Arm kernels' panels and quantized activations. Both are repeated for each
// superblock, which is 256 values along k.
#pragma once

#include "kernels/kernel.h"

// What one product instruction takes from 16 bytes of each operand.
enum qt_order {
    //             weights               activations
    QT_PAIRS,  //  2 x (4 rows x 2 k)    2 x (2 k, four times) of one column
    QT_QUADS,  //  4 rows x 4 k          4 columns x 4 k
    QT_OCTETS, //  2 rows x 8 k          2 columns x 8 k
};

// The depth that one product instruction covers.
QT_INLINE int qt_step(enum qt_order order) {
    return order == QT_OCTETS ? 8 : 4;
}

// A bundle is the columns that share a vector of activations.
QT_INLINE int qt_bundle_columns(enum qt_order order) {
    return order == QT_PAIRS ? 1 : order == QT_QUADS ? 4 : 2;
}

// QT_BIAS is the float 1.5 * 2^23. An integer accumulator that starts at its bits can be read as
// the float QT_BIAS + sum, exactly, while the sum is within 2^22. That saves a conversion to float,
// which would take two issue slots.
enum { QT_BIAS_BITS = 0x4b400000 };
#define QT_BIAS 0x1.8p23f

// A sum of activations is too large for a byte. To multiply it as bytes, it is split into two
// signed digits: (high << 7) + low.
enum { QT_DIGIT_BITS = 7, QT_HIGH_DIGITS = QT_SUPERBLOCK, QT_LOW_DIGITS = QT_SUPERBLOCK + 16 };
enum { QT_WITH_DIGITS = QT_SUPERBLOCK + 32 };

// All that a multiply needs to know about a format. Formats with the same scheme share their code.
struct qt_arm_scheme {
    bool deep;    // sums are converted and scaled only once per superblock
    int group;    // weights per scale, not counting sub-scales folded into the weights
    int min_span; // weights per min; 0 without
    bool wide;    // scales so large that QT_BIAS * scale could overflow
};

// clang-format off
#define QT_STANDARD_SCHEMES(X, ...) \
    X(BY_16,       (false,  16,  0, false), __VA_ARGS__) \
    X(BY_16_MIN,   (false,  16, 16, false), __VA_ARGS__) \
    X(BY_32,       (false,  32,  0, false), __VA_ARGS__) \
    X(BY_32_MIN,   (false,  32, 32, false), __VA_ARGS__) \
    X(BY_32_WIDE,  (false,  32,  0, true),  __VA_ARGS__)
#define QT_FOLDED_SCHEMES(X, ...) \
    X(FOLDED,      (true,  256,  0, false), __VA_ARGS__) \
    X(FOLDED_MIN,  (true,  256, 16, false), __VA_ARGS__)
#define QT_DEEP_SCHEMES(X, ...) QT_FOLDED_SCHEMES(X, __VA_ARGS__) \
    X(PARTS_16,     (true,  16,  0, false), __VA_ARGS__) \
    X(PARTS_32,     (true,  32,  0, false), __VA_ARGS__) \
    X(PARTS_32_MIN, (true,  32, 32, false), __VA_ARGS__)

#define QT_SCHEME_ID(name, ...) QT_##name,
#define QT_SCHEME_FIELDS(...) {__VA_ARGS__},
#define QT_SCHEME_ROW(name, fields, ...) QT_SCHEME_FIELDS fields
enum qt_scheme_id {
    QT_STANDARD_SCHEMES(QT_SCHEME_ID, ) QT_DEEP_SCHEMES(QT_SCHEME_ID, ) QT_NO_SCHEME
};
static const struct qt_arm_scheme qt_schemes[] = {
    QT_STANDARD_SCHEMES(QT_SCHEME_ROW, ) QT_DEEP_SCHEMES(QT_SCHEME_ROW, )
};
// clang-format on

static inline enum qt_scheme_id qt_arm_scheme_of(const struct qt_format *f, bool deep) {
    const bool by_16 = f->group == 16 || f->span == 16;
    if (!deep && f->has_min)
        return by_16 ? QT_BY_16_MIN : QT_BY_32_MIN;
    if (!deep)
        return by_16 ? QT_BY_16 : f->scale_type == QT_SCALE_E8M0 ? QT_BY_32_WIDE : QT_BY_32;
    if (f->activation_block != QT_SUPERBLOCK)
        return QT_NO_SCHEME;
    if (f->max_sub * f->max_value <= 128)
        return f->has_min ? QT_FOLDED_MIN : QT_FOLDED;
    return by_16 ? QT_PARTS_16 : f->has_min ? QT_PARTS_32_MIN : QT_PARTS_32;
}

// A superblock of a panel is made of lines that cover its 16 rows: first a line of signed weights
// per step of k, then lines of 32-bit factors with each row where its accumulator has it.
//
//     standard   weights | per group: scale, -QT_BIAS * scale, -min
//     deep       weights | sub_mins, as 16 more k | scale, -QT_BIAS * scale, -min, QT_BIAS * min |
//                per group: its sub-scale less the next one
struct qt_panel_layout {
    int line, sub_mins, factors, group_bytes, differences, bytes;
};

QT_INLINE struct qt_panel_layout qt_panel_layout_of(enum qt_order order,
                                                    struct qt_arm_scheme scheme) {
    const int groups = QT_SUPERBLOCK / scheme.group;
    struct qt_panel_layout p;
    p.line = QT_TILE_ROWS * qt_step(order);
    p.sub_mins = QT_TILE_ROWS * QT_SUPERBLOCK;
    p.factors = p.sub_mins + (scheme.deep && scheme.min_span ? QT_TILE_ROWS * 16 : 0);
    p.group_bytes = (scheme.deep ? 1 : scheme.min_span ? 3 : 2) * p.line;
    p.differences = p.factors + (scheme.deep ? 4 * p.line : 0);
    p.bytes = p.differences + groups * p.group_bytes;
    return p;
}

// A superblock of a tile of columns is one bundle after the other, each made of vectors:
//
//     standard   a vector per step of k | scales per 32 | with mins, the sum of each group
//     deep       a vector per step of k | with mins, 16 high and 16 low digits | the scale
struct qt_bundle_layout {
    int scales, sums, bytes;
};

QT_INLINE struct qt_bundle_layout qt_bundle_layout_of(enum qt_order order,
                                                      struct qt_arm_scheme scheme) {
    struct qt_bundle_layout b;
    b.scales =
        (scheme.deep && scheme.min_span ? QT_WITH_DIGITS : QT_SUPERBLOCK) / qt_step(order) * 16;
    b.sums = b.scales + (scheme.deep ? 1 : QT_SUPERBLOCK / QT_UNIT) * 16;
    b.bytes = b.sums + (!scheme.deep && scheme.min_span ? QT_SUPERBLOCK / scheme.min_span * 16 : 0);
    return b;
}

QT_INLINE int qt_bundles_bytes(enum qt_order order, struct qt_arm_scheme scheme, int columns) {
    const int bytes = columns / qt_bundle_columns(order) * qt_bundle_layout_of(order, scheme).bytes;
    return QT_DIV_UP(bytes, QT_LINE) * QT_LINE;
}

// One superblock of one column, for a GEMV. It is followed by the activations and the digits of
// their sums, in plain order for SDOT and in QT_PAIRS order for NEON.
struct qt_gemv_column {
    int32_t starts[16][4]; // the first value of each group's accumulators, in every lane
    float scales[8];       // per 32
    float sums[8];         // per 32
    int8_t q[];
};

QT_INLINE int qt_gemv_column_bytes(enum qt_order order) {
    const int bytes = sizeof(struct qt_gemv_column) + QT_WITH_DIGITS * (order == QT_PAIRS ? 4 : 1);
    return QT_DIV_UP(bytes, QT_LINE) * QT_LINE;
}

// The number of weights that a GEMV sums in one accumulator before it scales the sum.
QT_INLINE int qt_gemv_group(const struct qt_format *f) {
    return f->group                               ? f->group
           : f->activation_block == QT_SUPERBLOCK ? QT_SUPERBLOCK
                                                  : QT_MIN(f->span, 32);
}

// These fill `width` columns, with zeros after the first `columns`.
void qt_quantize_bundles(enum qt_order order, bool deep, int width, const struct qt_format *f,
                         const float *const *x, int columns, int depth, void *out);
void qt_quantize_for_gemv(enum qt_order order, int width, const struct qt_format *f,
                          const float *const *x, int columns, int depth, void *out);

void qt_unpack_panel(enum qt_order order, bool deep, const struct qt_job *job);
