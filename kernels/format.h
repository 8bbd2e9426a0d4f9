// The weight formats: 26 quantized ones, and then 4 of floats. In each quantized format
//
//     weight = scale * sub * value[code] - min * sub_min
//
// with float `scale` and `min`, and small integers for the rest. A format without sub-scales has
// sub = sub_min = 1.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/compiler.h"

enum qt_scale_type {
    QT_SCALE_F16,  // IEEE half
    QT_SCALE_E8M0, // a byte e: 2^(e - 128)
    QT_SCALE_E4M3, // seven bits, no NaN: shifted left by 7 they read as a half
};

struct qt_format {
    const char *name;
    int id;
    int ggml_type;   // the type id in a GGUF file
    int block;       // weights in one of the file's blocks
    int block_bytes; // and its size
    bool is_float;   // a block is then one weight, and the fields below are unused
    int code_bits;
    int span;             // weights per float scale and min
    int activation_block; // activations per int8 scale: 32 or 256
    float unit;           // scale = unit * the stored number; a power of two
    enum qt_scale_type scale_type;
    bool has_min;

    int group;   // weights per sub-scale, 16 or 32; 0 without sub-scales
    int max_sub; // largest |sub|
    bool signed_sub;

    int step;          // value = step * code - offset; 0 where `values` holds them
    int offset;        // minus the smallest value: value + offset is an unsigned byte
    int max_value;     // largest |value|
    int8_t values[16]; // by code; repeats every 8 entries for 3-bit codes
    bool octet_signs;  // the top code bit is the same for each 8 weights
    bool grid;         // an IQ grid or ternary format: its GEMV family is `grid-gemv`
};

// clang-format off
#define QT_SPAN(weights) .span = (weights), .activation_block = 32
#define QT_SPAN256 .span = 256, .activation_block = 256
#define QT_SUBS(weights, max) QT_SPAN256, .group = (weights), .max_sub = (max)
#define QT_LINEAR(step_, offset_, max) .step = (step_), .offset = (offset_), .max_value = (max)
#define QT_TABLE(max, ...) .offset = (max), .max_value = (max), .values = {__VA_ARGS__}
#define QT_TABLE8(max, ...) QT_TABLE(max, __VA_ARGS__, __VA_ARGS__)

#define QT_IQ1M_VALUES  QT_TABLE8(9, -7, 1, 9, 0, -9, -1, 7, 0)
#define QT_IQ2_VALUES   QT_TABLE8(43, 8, 25, 43, 0, -8, -25, -43, 0)
#define QT_IQ3XXS_VALUES QT_TABLE(31, 2, 6, 10, 14, 18, 22, 26, 31, -2, -6, -10, -14, -18, -22, -26, -31)
#define QT_IQ3S_VALUES  QT_TABLE(15, 1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15)
#define QT_IQ4_VALUES   QT_TABLE(127, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
#define QT_FP4_VALUES   QT_TABLE(12, 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)

// X(name, GGUF id, block, block bytes, code bits, unit, the other fields)
#define QT_FORMATS(X) \
    X(Q1_0,     41, 128,  18, 1, 1,      QT_SPAN(128), QT_LINEAR(2, 1, 1)) \
    X(Q2_0,     42,  64,  18, 2, 1,      QT_SPAN(64), QT_LINEAR(1, 1, 2)) \
    X(PQ2_0,   142, 128,  34, 2, 1,      QT_SPAN(128), QT_LINEAR(1, 1, 2)) \
    X(TQ1_0,    34, 256,  54, 2, 1,      QT_SPAN256, QT_LINEAR(1, 1, 1), .grid = true) \
    X(TQ2_0,    35, 256,  66, 2, 1,      QT_SPAN256, QT_LINEAR(1, 1, 2), .grid = true) \
    X(IQ1_S,    19, 256,  50, 2, 0.125f, QT_SUBS(32, 15), QT_LINEAR(8, 7, 9), .signed_sub = true, .grid = true) \
    X(IQ1_M,    29, 256,  56, 3, 0.125f, QT_SUBS(16, 15), QT_IQ1M_VALUES, .octet_signs = true, .grid = true) \
    X(IQ2_XXS,  16, 256,  66, 3, 0.125f, QT_SUBS(32, 31), QT_IQ2_VALUES, .grid = true) \
    X(IQ2_XS,   17, 256,  74, 3, 0.125f, QT_SUBS(16, 31), QT_IQ2_VALUES, .grid = true) \
    X(IQ2_S,    22, 256,  82, 3, 0.125f, QT_SUBS(16, 31), QT_IQ2_VALUES, .grid = true) \
    X(IQ3_XXS,  18, 256,  98, 4, 0.5f,   QT_SUBS(32, 31), QT_IQ3XXS_VALUES, .grid = true) \
    X(IQ3_S,    21, 256, 110, 4, 1,      QT_SUBS(32, 31), QT_IQ3S_VALUES, .grid = true) \
    X(Q2_K,     10, 256,  84, 2, 1,      QT_SUBS(16, 15), QT_LINEAR(1, 0, 3), .has_min = true) \
    X(Q3_K,     11, 256, 110, 3, 1,      QT_SUBS(16, 32), QT_LINEAR(1, 4, 4), .signed_sub = true) \
    X(Q4_K,     12, 256, 144, 4, 1,      QT_SUBS(32, 63), QT_LINEAR(1, 0, 15), .has_min = true) \
    X(Q5_K,     13, 256, 176, 5, 1,      QT_SUBS(32, 63), QT_LINEAR(1, 0, 31), .has_min = true) \
    X(Q6_K,     14, 256, 210, 6, 1,      QT_SUBS(16, 128), QT_LINEAR(1, 32, 32), .signed_sub = true) \
    X(IQ4_NL,   20,  32,  18, 4, 1,      QT_SPAN(32), QT_IQ4_VALUES) \
    X(IQ4_XS,   23, 256, 136, 4, 1,      QT_SUBS(32, 32), QT_IQ4_VALUES, .signed_sub = true) \
    X(MXFP4,    39,  32,  17, 4, 1,      QT_SPAN(32), QT_FP4_VALUES, .scale_type = QT_SCALE_E8M0) \
    X(NVFP4,    40,  64,  36, 4, 128,    QT_SPAN(16), QT_FP4_VALUES, .scale_type = QT_SCALE_E4M3) \
    X(Q4_0,      2,  32,  18, 4, 1,      QT_SPAN(32), QT_LINEAR(1, 8, 8)) \
    X(Q4_1,      3,  32,  20, 4, 1,      QT_SPAN(32), QT_LINEAR(1, 0, 15), .has_min = true) \
    X(Q5_0,      6,  32,  22, 5, 1,      QT_SPAN(32), QT_LINEAR(1, 16, 16)) \
    X(Q5_1,      7,  32,  24, 5, 1,      QT_SPAN(32), QT_LINEAR(1, 0, 31), .has_min = true) \
    X(Q8_0,      8,  32,  34, 8, 1,      QT_SPAN(32), QT_LINEAR(1, 128, 128))

// X(name, GGUF id, bytes)
#define QT_FLOAT_FORMATS(X) X(F16, 1, 2) X(BF16, 30, 2) X(F32, 0, 4) X(F8_E4M3, 43, 1)

#define QT_FORMAT_ID(format, ...) QT_##format,
enum qt_format_id { QT_FORMATS(QT_FORMAT_ID) QT_FLOAT_FORMATS(QT_FORMAT_ID) QT_FORMAT_COUNT };
enum { QT_QUANTIZED_COUNT = QT_F16 };

#define QT_FORMAT_ROW(format, type, weights, bytes, bits, unit_, ...) \
    {.name = #format, .id = QT_##format, .ggml_type = (type), .block = (weights), \
     .block_bytes = (bytes), .code_bits = (bits), .unit = (unit_), __VA_ARGS__},
#define QT_FLOAT_ROW(format, type, bytes) \
    {.name = #format, .id = QT_##format, .ggml_type = (type), .block = 1, .block_bytes = (bytes), \
     .is_float = true},

// In the header, so that a kernel instance sees its format as constants. Every file has its own
// copy: compare ids, never pointers.
static const struct qt_format qt_formats[QT_FORMAT_COUNT] = {
    QT_FORMATS(QT_FORMAT_ROW) QT_FLOAT_FORMATS(QT_FLOAT_ROW)};
// clang-format on

// The format of that name in any letter case, or -1.
int qt_format_named(const char *name);

// Bytes of `weights` weights in the file's own blocks.
static inline size_t qt_row_bytes(enum qt_format_id format, int64_t weights) {
    return (size_t)(weights / qt_formats[format].block) * (size_t)qt_formats[format].block_bytes;
}

QT_INLINE int qt_value(const struct qt_format *f, int code) {
    return f->step ? f->step * code - f->offset : f->values[code];
}
