// The vectors of tile.h, in SVE of any length. Each 128 bits of a vector have different rows, and
// all are multiplied by the same columns. A panel has 16 rows, so at most 512 bits are used.
#pragma once

#include <arm_sve.h>

#include "kernels/arm/operands.h"

enum { SHORT_OF_LOADS = false };

typedef svint8_t vbytes;
typedef svint32_t vints;
typedef svfloat32_t vfloats;

QT_INLINE int vector_bytes(void) {
    return (int)QT_MIN(svcntb_pat(SV_POW2), QT_LINE);
}

QT_INLINE svbool_t used(void) {
    return svwhilelt_b8(0, vector_bytes());
}

QT_INLINE vbytes load_rows(const void *at) {
    return svld1_s8(used(), at);
}

QT_INLINE vbytes load_columns(const void *at) {
    return svld1rq_s8(used(), at);
}

QT_INLINE vints load_ints(const void *at) {
    return svld1_s32(used(), at);
}

QT_INLINE vfloats load_floats(const void *at) {
    return svld1_f32(used(), at);
}

QT_INLINE vfloats load_column_floats(const void *at) {
    return svld1rq_f32(used(), at);
}

QT_INLINE void store_floats(void *at, vfloats x) {
    svst1_f32(used(), at, x);
}

QT_INLINE vints ints_of(int32_t x) {
    return svdup_s32(x);
}

QT_INLINE vfloats floats_of(float x) {
    return svdup_f32(x);
}

QT_INLINE vfloats as_floats(vints bits) {
    return svreinterpret_f32_s32(bits);
}

QT_INLINE vfloats to_floats(vints x) {
    return svcvt_f32_s32_x(used(), x);
}

QT_INLINE vints shift_digit(vints x) {
    return svlsl_n_s32_x(used(), x, QT_DIGIT_BITS);
}

QT_INLINE vints add_int_product(vints sum, vints a, vints b) {
    return svmla_s32_m(used(), sum, a, b);
}

QT_INLINE vfloats add(vfloats a, vfloats b) {
    return svadd_f32_x(used(), a, b);
}

QT_INLINE vfloats times(vfloats a, vfloats b) {
    return svmul_f32_x(used(), a, b);
}

QT_INLINE vfloats add_product(vfloats sum, vfloats a, vfloats b) {
    return svmla_f32_m(used(), sum, a, b);
}

QT_INLINE vfloats add_lane_product(vfloats sum, vfloats a, vfloats b, int lane) {
    return lane == 0   ? svmla_lane_f32(sum, a, b, 0)
           : lane == 1 ? svmla_lane_f32(sum, a, b, 1)
           : lane == 2 ? svmla_lane_f32(sum, a, b, 2)
                       : svmla_lane_f32(sum, a, b, 3);
}

// One column's rows, out of two SMMLA accumulators that lie one above the other.
QT_INLINE vfloats column_of(vfloats upper, vfloats lower, int column) {
    const svfloat64_t a = svreinterpret_f64_f32(upper), b = svreinterpret_f64_f32(lower);
    const svbool_t half = svwhilelt_b8(0, vector_bytes() / 2);
    return svreinterpret_f32_f64(column ? svsplice_f64(half, svuzp2_f64(a, a), svuzp2_f64(b, b))
                                        : svsplice_f64(half, svuzp1_f64(a, a), svuzp1_f64(b, b)));
}
