// The types of a K or V cache, and the rounding of a query that goes with each type of K.
#pragma once

#include "kernels/format.h"

// X(name, ggml's type id, values in a block, its bytes, its format of weights or -1)
// clang-format off
#define QT_FLOAT_CACHES(X) \
    X(F16,     1,  1,  2, -1) \
    X(BF16,   30,  1,  2, -1) \
    X(F32,     0,  1,  4, -1)
#define QT_QUANTIZED_CACHES(X) \
    X(Q8_0,    8, 32, 34, QT_Q8_0) \
    X(Q4_0,    2, 32, 18, QT_Q4_0) \
    X(Q4_1,    3, 32, 20, QT_Q4_1) \
    X(Q5_0,    6, 32, 22, QT_Q5_0) \
    X(Q5_1,    7, 32, 24, QT_Q5_1) \
    X(IQ4_NL, 20, 32, 18, QT_IQ4_NL)
#define QT_CACHES(X) QT_FLOAT_CACHES(X) QT_QUANTIZED_CACHES(X)

#define QT_CACHE_ID(type, ...) QT_CACHE_##type,
enum qt_cache_type { QT_CACHES(QT_CACHE_ID) QT_CACHE_TYPE_COUNT };
// clang-format on

struct qt_cache_format {
    const char *name;
    int ggml_type;
    int block, block_bytes;
    int weight_format; // the row of qt_formats that describes a block; -1 for floats
};

#define QT_CACHE_ROW(type, ...) {#type, __VA_ARGS__},
static const struct qt_cache_format qt_cache_formats[] = {QT_CACHES(QT_CACHE_ROW)};

enum {
    QT_CACHE_BLOCK = 32,   // values in a block of a quantized cache, and of a query against it
    QT_HEAD_SIZE_STEP = 8, // a head size is a multiple of this, and of its type's block
    QT_MAX_HEAD_SIZE = 1024,
};

QT_INLINE bool qt_is_quantized(enum qt_cache_type type) {
    return qt_cache_formats[type].block > 1;
}

QT_INLINE bool qt_cache_has_min(enum qt_cache_type type) {
    return qt_is_quantized(type) && qt_formats[qt_cache_formats[type].weight_format].has_min;
}

QT_INLINE size_t qt_cache_bytes(enum qt_cache_type type, size_t values) {
    return (qt_is_quantized(type) ? values / QT_CACHE_BLOCK : values) *
           qt_cache_formats[type].block_bytes;
}

// Against a quantized K, a block of a query becomes the integers nearest to x * this factor, with
// the scale largest / 127. A block so small that the factor could overflow becomes zeros.
QT_INLINE float qt_query_factor(float largest) {
    return largest > 0x1p-120f ? 127 / largest : 0;
}
