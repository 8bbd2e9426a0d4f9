// The vector layer in portable C; kernels/vectors/types.h describes it.
#pragma once

#include "kernels/vectors/four_lanes.h"

#define REGISTERS 16
#if defined(__x86_64__)
#define VECTOR_REGISTER "x"
#elif defined(__aarch64__)
#define VECTOR_REGISTER "w"
#else
#define VECTOR_REGISTER "wa"
#endif

QT_INLINE vfloat add_product(vfloat sum, vfloat a, vfloat b) {
    return sum + a * b;
}

QT_INLINE vfloat larger(vfloat a, vfloat b) {
    const vint above = a > b;
    return (vfloat)((above & (vint)a) | (~above & (vint)b));
}

QT_INLINE bool any_above(vfloat a, vfloat b) {
    const vint above = a > b;
    return above[0] | above[1] | above[2] | above[3];
}

// No step makes a subnormal float, which would be slow or flushed to zero.
QT_INLINE vfloat low_halves(vuint words) {
    const vint size = (vint)words & 0x7fff, is_subnormal = size < 0x400;
    const vint normal = (size << 13) + (112 << 23) + ((size >= 0x7c00) & 112 << 23);
    const vint subnormal = (vint)(__builtin_convertvector(size, vfloat) * 0x1p-24f);
    return (vfloat)((is_subnormal & subnormal) | (~is_subnormal & normal) |
                    (vint)(words >> 15 << 31));
}

QT_INLINE vuint load_shorts(const void *from) {
    uint16_t __attribute__((vector_size(8))) shorts;
    memcpy(&shorts, from, sizeof shorts);
    return __builtin_convertvector(shorts, vuint) << 16;
}

QT_INLINE vfloat load_halves(const void *from) {
    return low_halves(load_shorts(from) >> 16);
}

QT_INLINE vfloat splat_half(const void *from) {
    return low_halves((vuint)splat_int(qt_load16(from)));
}

QT_INLINE vint load_bytes(const void *from) {
    const uint32_t bytes = qt_load32(from);
    return (vint)(vuint){bytes << 24, bytes << 16, bytes << 8, bytes} >> 24;
}

// Not inlined, as it is long where the CPU has no instruction for it.
static __attribute__((noinline, unused)) vbyte look_up(const int8_t table[16], vbyte codes) {
    for (size_t i = 0; i < sizeof codes; i++)
        codes[i] = table[codes[i]];
    return codes;
}
