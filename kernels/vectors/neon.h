// The vector layer of NEON; kernels/vectors/types.h describes it.
#pragma once

#include <arm_neon.h>

#include "kernels/vectors/four_lanes.h"

#define REGISTERS 32
#define VECTOR_REGISTER "w"
#define MULTIPLIES_BY_LANE

QT_INLINE vfloat add_product(vfloat sum, vfloat a, vfloat b) {
    return vfmaq_f32(sum, a, b);
}

// sum + a * b[lane]. The intrinsic takes only a literal.
QT_INLINE vfloat add_lane_product(vfloat sum, vfloat a, vfloat b, int lane) {
    return lane == 0   ? vfmaq_laneq_f32(sum, a, b, 0)
           : lane == 1 ? vfmaq_laneq_f32(sum, a, b, 1)
           : lane == 2 ? vfmaq_laneq_f32(sum, a, b, 2)
                       : vfmaq_laneq_f32(sum, a, b, 3);
}

QT_INLINE vfloat larger(vfloat a, vfloat b) {
    return vmaxq_f32(a, b);
}

QT_INLINE bool any_above(vfloat a, vfloat b) {
    return vmaxvq_u32(vcgtq_f32(a, b));
}

QT_INLINE uint16x4_t load_four_shorts(const void *from) {
    uint16x4_t shorts;
    memcpy(&shorts, from, sizeof shorts);
    return shorts;
}

QT_INLINE vfloat widen_halves(uint16x4_t halves) {
    return vcvt_f32_f16(vreinterpret_f16_u16(halves));
}

QT_INLINE vfloat load_halves(const void *from) {
    return widen_halves(load_four_shorts(from));
}

QT_INLINE vfloat splat_half(const void *from) {
    return widen_halves(vdup_n_u16(qt_load16(from)));
}

QT_INLINE vfloat low_halves(vuint words) {
    return widen_halves(vmovn_u32(words));
}

QT_INLINE vuint load_shorts(const void *from) {
    return vshll_n_u16(load_four_shorts(from), 16);
}

// The bytes travel as a float, which is loaded straight into a vector register.
QT_INLINE vint load_bytes(const void *from) {
    float word;
    memcpy(&word, from, sizeof word);
    int8x8_t bytes;
    __asm__("" : "=w"(bytes) : "0"(word));
    return vmovl_s16(vget_low_s16(vmovl_s8(bytes)));
}

QT_INLINE vbyte look_up(const int8_t table[16], vbyte codes) {
    return vqtbl1q_u8(qt_load128(table), codes);
}
