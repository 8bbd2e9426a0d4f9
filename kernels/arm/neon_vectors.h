// The vectors of tile.h, in NEON.
#pragma once

#include <arm_neon.h>

#include "kernels/arm/operands.h"

// Neoverse V cores issue four vector operations a cycle but only three loads, so tile.h trades some
// loads for arithmetic.
enum { SHORT_OF_LOADS = true };

typedef int8x16_t vbytes;
typedef int32x4_t vints;
typedef float32x4_t vfloats;

QT_INLINE int vector_bytes(void) {
    return 16;
}

QT_INLINE vbytes load_rows(const void *at) {
    return vld1q_s8(at);
}

QT_INLINE vbytes load_columns(const void *at) {
    return vld1q_s8(at);
}

QT_INLINE vints load_ints(const void *at) {
    return vld1q_s32(at);
}

QT_INLINE vfloats load_floats(const void *at) {
    return vld1q_f32(at);
}

QT_INLINE vfloats load_column_floats(const void *at) {
    return vld1q_f32(at);
}

QT_INLINE void store_floats(void *at, vfloats x) {
    vst1q_f32(at, x);
}

QT_INLINE vints ints_of(int32_t x) {
    return vdupq_n_s32(x);
}

QT_INLINE vfloats floats_of(float x) {
    return vdupq_n_f32(x);
}

QT_INLINE vfloats as_floats(vints bits) {
    return vreinterpretq_f32_s32(bits);
}

QT_INLINE vfloats to_floats(vints x) {
    return vcvtq_f32_s32(x);
}

QT_INLINE vints shift_digit(vints x) {
    return vshlq_n_s32(x, QT_DIGIT_BITS);
}

QT_INLINE vints add_int_product(vints sum, vints a, vints b) {
    return vmlaq_s32(sum, a, b);
}

QT_INLINE vfloats add(vfloats a, vfloats b) {
    return a + b;
}

QT_INLINE vfloats times(vfloats a, vfloats b) {
    return a * b;
}

QT_INLINE vfloats add_product(vfloats sum, vfloats a, vfloats b) {
    return vfmaq_f32(sum, a, b);
}

QT_INLINE vfloats add_lane_product(vfloats sum, vfloats a, vfloats b, int lane) {
    return vfmaq_n_f32(sum, a, b[lane]);
}

// One column's rows, out of two SMMLA accumulators that lie one above the other.
QT_INLINE vfloats column_of(vfloats upper, vfloats lower, int column) {
    const float64x2_t a = vreinterpretq_f64_f32(upper), b = vreinterpretq_f64_f32(lower);
    return vreinterpretq_f32_f64(column ? vzip2q_f64(a, b) : vzip1q_f64(a, b));
}
