// The vector layer of POWER9's VSX; kernels/vectors/types.h describes it.
#pragma once

#include <altivec.h>
#undef bool
#undef vector

#include "kernels/vectors/four_lanes.h"

#define REGISTERS 64
#define VECTOR_REGISTER "wa"

// An intrinsic could become vmaddfp, which flushes subnormals.
QT_INLINE vfloat add_product(vfloat sum, vfloat a, vfloat b) {
    __asm__("xvmaddasp %x0, %x1, %x2" : "+wa"(sum) : "wa"(a), "wa"(b));
    return sum;
}

QT_INLINE vfloat larger(vfloat a, vfloat b) {
    return __builtin_vsx_xvmaxsp(a, b);
}

QT_INLINE bool any_above(vfloat a, vfloat b) {
    return vec_any_gt((__vector float)a, (__vector float)b);
}

QT_INLINE vfloat low_halves(vuint words) {
    vfloat floats;
    __asm__("xvcvhpsp %x0, %x1" : "=wa"(floats) : "wa"(words));
    return floats;
}

// Each of four shorts, in both halves of its lane.
QT_INLINE vuint load_doubled(const void *from) {
    uint64_t shorts;
    memcpy(&shorts, from, sizeof shorts);
    const __vector unsigned short twice =
        (__vector unsigned short)vec_splats((unsigned long long)shorts);
    return (vuint)vec_mergeh(twice, twice);
}

QT_INLINE vfloat load_halves(const void *from) {
    return low_halves(load_doubled(from));
}

QT_INLINE vfloat splat_half(const void *from) {
    return low_halves((vuint)vec_splats(qt_load16(from)));
}

QT_INLINE vuint load_shorts(const void *from) {
    return load_doubled(from) << 16;
}

QT_INLINE vint load_bytes(const void *from) {
    return (vint)vec_unpackh(vec_unpackh((__vector signed char)vec_splats(qt_load32(from))));
}

QT_INLINE vbyte look_up(const int8_t table[16], vbyte codes) {
    const __vector unsigned char entries = (__vector unsigned char)qt_load128(table);
    return (vbyte)vec_perm(entries, entries, (__vector unsigned char)codes);
}
