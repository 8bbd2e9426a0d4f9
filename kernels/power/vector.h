// Vector types, and the few operations that <altivec.h> lacks. A lane is a 32-bit word.
#pragma once

#include "kernels/layout.h"

#include <altivec.h>
#include <string.h>

typedef __vector unsigned char u8x16;
typedef __vector signed char i8x16;
typedef __vector unsigned short u16x8;
typedef __vector signed short i16x8;
typedef __vector unsigned int u32x4;
typedef __vector signed int i32x4;
typedef __vector float f32x4;

enum { QT_VECTOR = 16, QT_QUARTERS = QT_LINE / QT_VECTOR };

// The address is 16-byte aligned.
QT_INLINE u8x16 qt_load(const void *from) {
    typedef u8x16 __attribute__((may_alias)) any;
    return *(const any *)from;
}

QT_INLINE u8x16 qt_load_splat(const void *from) {
    uint32_t lane;
    memcpy(&lane, from, sizeof lane);
    return (u8x16)vec_splats(lane);
}

QT_INLINE u8x16 qt_bytes(int byte) {
    return vec_splats((unsigned char)byte);
}

QT_INLINE f32x4 qt_to_float(i32x4 x) {
    return __builtin_convertvector(x, f32x4);
}

// sum + a * b, fused. For vec_madd GCC 12 may pick vmaddfp, which under Linux flushes subnormals,
// such as MXFP4's smallest scales, to zero.
QT_INLINE f32x4 qt_add_product(f32x4 sum, f32x4 a, f32x4 b) {
    __asm__("xvmaddasp %x0,%x1,%x2" : "+wa"(sum) : "wa"(a), "wa"(b));
    return sum;
}

// Converts the half in the low 16 bits of each lane.
QT_INLINE f32x4 qt_from_halves(u32x4 halves) {
    f32x4 floats;
    __asm__("xvcvhpsp %x0,%x1" : "=wa"(floats) : "wa"(halves));
    return floats;
}

QT_INLINE void qt_transpose(u32x4 v[4]) {
    typedef __vector unsigned long long u64x2;
    const u64x2 a = (u64x2)vec_mergee(v[0], v[1]), b = (u64x2)vec_mergeo(v[0], v[1]);
    const u64x2 c = (u64x2)vec_mergee(v[2], v[3]), d = (u64x2)vec_mergeo(v[2], v[3]);
    v[0] = (u32x4)vec_mergeh(a, c);
    v[1] = (u32x4)vec_mergeh(b, d);
    v[2] = (u32x4)vec_mergel(a, c);
    v[3] = (u32x4)vec_mergel(b, d);
}

// Stops the compiler from moving instructions across it. Left alone, GCC sinks each load to its
// use, and mixes GERs with drains until it has to copy accumulators.
QT_INLINE void qt_keep_order(void) {
    __asm__ volatile("" ::: "memory");
}

// Starts an ascending prefetch stream. With TH = 8, dcbt reads its operand as a cache block's
// address and flags; "unlimited/go" suits tiles, which follow one another in memory.
QT_INLINE void qt_hint_stream(const void *start) {
    enum { CACHE_BLOCK = 128, UNLIMITED_GO = 0x20 };
    const uintptr_t stream = ((uintptr_t)start & -(uintptr_t)CACHE_BLOCK) | UNLIMITED_GO;
    __asm__ volatile("dcbt 0,%0,8" : : "r"(stream));
}
