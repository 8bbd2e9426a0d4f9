// The vector types of an instruction set, which defines LANES first.
//
// Its header then supplies REGISTERS, the number of vector registers, VECTOR_REGISTER, their
// constraint in inline assembly, and these functions:
//
//     add_product(sum, a, b)    sum + a * b
//     larger(a, b)              the maximum; either of them if one is NaN
//     any_above(a, b)           whether a > b in some lane
//     evens(a, b, level)        the even elements of a and then of b; odds likewise. At levels 0
//                               and 1 these are words within each 16 bytes, and above, runs of 16
//                               bytes
//     load_halves(p)            LANES halves as floats
//     splat_half(p)             one half in every lane
//     low_halves(words)         the half in the low 16 bits of each lane
//     load_shorts(p)            LANES 16-bit numbers, each in the high bits of a lane
//     load_bytes(p)             LANES signed bytes, widened
//     store_bytes(p, integers)  the reverse
//     load_across(rows, offset) 16 bytes from each of rows[0], rows[4], ...
//     look_up(table, codes)     table[code] for each byte, which is below 16
//     equal_halves(p, half)     a bit for each of 64 halves that has those bits
//
// With MULTIPLIES_BY_LANE it also supplies add_lane_product(sum, a, b, lane).
// With 16 lanes it also supplies load_eight(p, bytes), for a head that ends in half a vector.
#pragma once

#include <stdbool.h>

#include "kernels/bytes.h"

typedef float vfloat __attribute__((vector_size(4 * LANES)));
typedef int32_t vint __attribute__((vector_size(4 * LANES)));
typedef uint32_t vuint __attribute__((vector_size(4 * LANES)));
typedef int16_t vshort __attribute__((vector_size(4 * LANES)));
typedef uint16_t vushort __attribute__((vector_size(4 * LANES)));
typedef uint8_t vbyte __attribute__((vector_size(4 * LANES)));

typedef float unaligned_vfloat __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

QT_INLINE vfloat load(const void *from) {
    return *(const unaligned_vfloat *)from;
}

QT_INLINE void store(void *to, vfloat x) {
    *(unaligned_vfloat *)to = x;
}

QT_INLINE vfloat splat(float x) {
    return x - (vfloat){0};
}

QT_INLINE vint splat_int(int32_t x) {
    return x + (vint){0};
}

// The word need not be a float.
QT_INLINE vfloat load_splat(const void *from) {
    return (vfloat)splat_int((int32_t)qt_load32(from));
}
