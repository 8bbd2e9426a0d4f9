// The vector layer of AVX-512; kernels/vectors/types.h describes it.
#pragma once

#define LANES 16
#define REGISTERS 32
#include "kernels/vectors/x86.h"

QT_INLINE vfloat add_product(vfloat sum, vfloat a, vfloat b) {
    return _mm512_fmadd_ps(a, b, sum);
}

QT_INLINE vfloat larger(vfloat a, vfloat b) {
    return _mm512_max_ps(a, b);
}

QT_INLINE bool any_above(vfloat a, vfloat b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
}

QT_INLINE vfloat evens(vfloat a, vfloat b, int level) {
    return level < 2 ? _mm512_shuffle_ps(a, b, 0x88) : _mm512_shuffle_f32x4(a, b, 0x88);
}

QT_INLINE vfloat odds(vfloat a, vfloat b, int level) {
    return level < 2 ? _mm512_shuffle_ps(a, b, 0xdd) : _mm512_shuffle_f32x4(a, b, 0xdd);
}

QT_INLINE vfloat load_halves(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

QT_INLINE vfloat splat_half(const void *from) {
    return _mm512_cvtph_ps(_mm256_set1_epi16((short)qt_load16(from)));
}

QT_INLINE vfloat low_halves(vuint words) {
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)words));
}

QT_INLINE vuint load_shorts(const void *from) {
    return (vuint)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)) << 16;
}

QT_INLINE vint load_bytes(const void *from) {
    return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

QT_INLINE void store_bytes(void *to, vint integers) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)integers));
}

// Eight values of two or four bytes, and then zeros.
QT_INLINE vfloat load_eight(const void *from, int bytes) {
    return _mm512_maskz_loadu_ps(bytes == 2 ? 0x0f : 0xff, from);
}

QT_INLINE vfloat load_across(const uint8_t *const *rows, size_t offset) {
    __m512 x = _mm512_castps128_ps512((__m128)qt_load128(rows[0] + offset));
    x = _mm512_insertf32x4(x, (__m128)qt_load128(rows[4] + offset), 1);
    x = _mm512_insertf32x4(x, (__m128)qt_load128(rows[8] + offset), 2);
    return _mm512_insertf32x4(x, (__m128)qt_load128(rows[12] + offset), 3);
}

QT_INLINE vbyte look_up(const int8_t table[16], vbyte codes) {
    return (vbyte)_mm512_shuffle_epi8(_mm512_broadcast_i32x4((__m128i)qt_load128(table)),
                                      (__m512i)codes);
}

QT_INLINE uint64_t equal_halves(const uint8_t *from, uint16_t half) {
    const __m512i wanted = _mm512_set1_epi16((short)half);
    return _mm512_cmpeq_epi16_mask(_mm512_loadu_si512(from), wanted) |
           (uint64_t)_mm512_cmpeq_epi16_mask(_mm512_loadu_si512(from + 64), wanted) << 32;
}
