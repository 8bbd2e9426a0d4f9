// Reads the float formats a vector at a time. An instruction set's vector layer comes first.
#pragma once

#include "kernels/floats/kernels.h"
#include "kernels/vectors/vectors.h"

// Rows and columns are handled in runs of this many words. Zeros fill up the last run, so a panel
// and its activations may be multiplied beyond their depth.
enum { RUN = 32 };

typedef uint16_t narrow_halves __attribute__((vector_size(2 * LANES)));

// With its low seven bits shifted left by 7, an E4M3 number reads as a half that is 256 times too
// small. Bit 14 starts as a copy of the sign. It must become 0, or 1 to make a NaN when those seven
// bits are all ones, and only then does adding 0x80 carry into it.
QT_INLINE vfloat load_e4m3(const uint8_t *row, int index) {
    typedef uint16_t wide __attribute__((vector_size(32))); // GCC widens fewer bytes badly
    int8_t __attribute__((vector_size(16))) bytes;
    memcpy(&bytes, row + index / 16 * 16, sizeof bytes);
    wide halves = __builtin_convertvector(bytes, wide) << 7;
    halves ^= (halves + 0x80) & 0x4000;
    return load_halves((const uint16_t *)&halves + index % 16) * 256;
}

QT_INLINE size_t bytes_of(enum qt_format_id format, int count) {
    return (size_t)count * qt_formats[format].block_bytes;
}

// The vector from value `index` of a run on. Every format converts exactly.
QT_INLINE vfloat load_floats(enum qt_format_id format, const uint8_t *row, int index) {
    if (format == QT_F8_E4M3)
        return load_e4m3(row, index);
    row += bytes_of(format, index);
    return format == QT_F32   ? load(row)
           : format == QT_F16 ? load_halves(row)
                              : (vfloat)load_shorts(row);
}

// Where a whole run can be read, if only `left` bytes lie at `from`.
QT_INLINE const uint8_t *whole_run(enum qt_format_id format, const uint8_t *from, size_t left,
                                   float spare[RUN]) {
    if (__builtin_expect(left >= bytes_of(format, RUN), 1))
        return from;
    memset(spare, 0, bytes_of(format, RUN));
    return memcpy(spare, from, left);
}

QT_INLINE void load_run(enum qt_format_id format, const void *from, size_t left, float *words) {
    float spare[RUN];
    const uint8_t *run = whole_run(format, from, left, spare);
    QT_UNROLL
    for (int i = 0; i < RUN; i += LANES)
        store(words + i, load_floats(format, run, i));
}

// Rounds a run of activations to BF16, of which `left` exist.
QT_INLINE void round_run(const float *x, int left, uint16_t *rounded) {
    float spare[RUN];
    const uint8_t *run = whole_run(QT_F32, (const uint8_t *)x, bytes_of(QT_F32, left), spare);
    QT_UNROLL
    for (int i = 0; i < RUN; i += LANES) {
        const vuint bits = (vuint)round_to_bf16(load_floats(QT_F32, run, i)) >> 16;
        const narrow_halves halves = __builtin_convertvector(bits, narrow_halves);
        memcpy(rounded + i, &halves, sizeof halves);
    }
}

// Calls `function` with a float format as a constant.
// clang-format off
#define WITH_FORMAT(format, function, ...) \
    do { \
        if ((format) == QT_F16) function(QT_F16, __VA_ARGS__); \
        else if ((format) == QT_BF16) function(QT_BF16, __VA_ARGS__); \
        else if ((format) == QT_F32) function(QT_F32, __VA_ARGS__); \
        else function(QT_F8_E4M3, __VA_ARGS__); \
    } while (0)
// clang-format on
