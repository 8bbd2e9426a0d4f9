// Operations on vectors that follow from those of an instruction set, whose header comes first.
#pragma once

#include "kernels/vectors/types.h"

enum { LEVELS = LANES == 16 ? 4 : LANES == 8 ? 3 : 2 }; // of a reduction across lanes

// A loop that stays a loop, so that its few live values keep their registers. GCC rejects the
// request where a sanitizer checks the loop's condition.
#ifdef QT_SANITIZED
#define KEEP_LOOP
#else
#define KEEP_LOOP _Pragma("GCC unroll 1")
#endif

// Keeps the compiler from loading the vector again for each of its uses.
QT_INLINE vfloat in_register(vfloat x) {
    __asm__("" : "+" VECTOR_REGISTER(x));
    return x;
}

QT_INLINE vint lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (vint)load(numbers);
}

QT_INLINE vfloat to_float(vint x) {
    return __builtin_convertvector(x, vfloat);
}

QT_INLINE vfloat choose(vint condition, vfloat yes, vfloat no) {
    return (vfloat)((condition & (vint)yes) | (~condition & (vint)no));
}

QT_INLINE vfloat magnitude(vfloat x) {
    return (vfloat)((vint)x & INT32_MAX);
}

// To nearest, ties to even. The carry could turn a NaN into a number, so a NaN is only cut.
QT_INLINE vfloat round_to_bf16(vfloat x) {
    const vuint bits = (vuint)x, nearest = bits + 0x7fff + (bits >> 16 & 1);
    const vint is_nan = (vint)magnitude(x) > 0x7f800000;
    return (vfloat)((vuint)choose(is_nan, (vfloat)(bits | 0x400000), (vfloat)nearest) & 0xffff0000);
}

// Adding this to a float below 2^22 rounds it to an integer, which is then in the low bits.
#define ROUNDER 0x1.8p23f

// Halves the number of vectors, by adding neighbours. After all levels, lane i of the one that is
// left holds the sum of vector i.
QT_INLINE void add_neighbours(vfloat *x, int count, int level) {
    QT_UNROLL
    for (int i = 0; i < count / 2; i++)
        x[i] = evens(x[2 * i], x[2 * i + 1], level) + odds(x[2 * i], x[2 * i + 1], level);
}

// Lane i is the sum of the lanes of x[i]. It overwrites them.
QT_INLINE vfloat sum_each(vfloat x[LANES]) {
    QT_UNROLL
    for (int level = 0; level < LEVELS; level++)
        add_neighbours(x, LANES >> level, level);
    return x[0];
}

// These two give their result in every lane.
QT_INLINE vfloat sum_of_lanes(vfloat x) {
    QT_UNROLL
    for (int level = 0; level < LEVELS; level++)
        x = evens(x, x, level) + odds(x, x, level);
    return x;
}

QT_INLINE vfloat largest_lane(vfloat x) {
    QT_UNROLL
    for (int level = 0; level < LEVELS; level++)
        x = larger(evens(x, x, level), odds(x, x, level));
    return x;
}

// Transposes the four words by four that the vectors have in each 16 bytes.
QT_INLINE void transpose_squares(vfloat x[4]) {
    const vfloat even_01 = evens(x[0], x[1], 0), odd_01 = odds(x[0], x[1], 0);
    const vfloat even_23 = evens(x[2], x[3], 0), odd_23 = odds(x[2], x[3], 0);
    x[0] = evens(even_01, even_23, 0);
    x[1] = evens(odd_01, odd_23, 0);
    x[2] = odds(even_01, even_23, 0);
    x[3] = odds(odd_01, odd_23, 0);
}

// Lane i of words[w] becomes word w at rows[i] + offset.
QT_INLINE void load_transposed(const uint8_t *const *rows, size_t offset, vfloat words[4]) {
    QT_UNROLL
    for (int i = 0; i < 4; i++)
        words[i] = load_across(rows + i, offset);
    transpose_squares(words);
}

// `rows` is a multiple of LANES, and `columns` of 4. Strides count floats.
QT_INLINE void transpose_floats(const float *from, size_t from_stride, int rows, int columns,
                                float *to, size_t to_stride) {
    for (int row = 0; row < rows; row += LANES) {
        const uint8_t *starts[LANES];
        QT_UNROLL
        for (int i = 0; i < LANES; i++)
            starts[i] = (const uint8_t *)(from + (row + i) * from_stride);
        for (int column = 0; column < columns; column += 4) {
            vfloat words[4];
            load_transposed(starts, column * sizeof(float), words);
            QT_UNROLL
            for (int i = 0; i < 4; i++)
                store(to + (column + i) * to_stride + row, words[i]);
        }
    }
}

QT_INLINE int round_up(int count, int unit) {
    return (int)(QT_DIV_UP((unsigned)count, unit) * unit);
}
