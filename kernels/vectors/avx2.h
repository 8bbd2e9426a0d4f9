// The vector layer of AVX2; kernels/vectors/types.h describes it.
#pragma once

#define LANES 8
#define REGISTERS 16
#include "kernels/vectors/x86.h"

QT_INLINE vfloat add_product(vfloat sum, vfloat a, vfloat b) {
    return _mm256_fmadd_ps(a, b, sum);
}

QT_INLINE vfloat larger(vfloat a, vfloat b) {
    return _mm256_max_ps(a, b);
}

QT_INLINE bool any_above(vfloat a, vfloat b) {
    return _mm256_movemask_ps((__m256)(a > b));
}

QT_INLINE vfloat evens(vfloat a, vfloat b, int level) {
    return level < 2 ? _mm256_shuffle_ps(a, b, 0x88) : _mm256_permute2f128_ps(a, b, 0x20);
}

QT_INLINE vfloat odds(vfloat a, vfloat b, int level) {
    return level < 2 ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_permute2f128_ps(a, b, 0x31);
}

QT_INLINE vfloat load_halves(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

QT_INLINE vfloat splat_half(const void *from) {
    return _mm256_cvtph_ps(_mm_set1_epi16((short)qt_load16(from)));
}

QT_INLINE __m128i narrow(__m256i words) {
    return _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
}

QT_INLINE vfloat low_halves(vuint words) {
    return _mm256_cvtph_ps(narrow((__m256i)((vint)(words << 16) >> 16)));
}

QT_INLINE vuint load_shorts(const void *from) {
    return (vuint)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)) << 16;
}

QT_INLINE vint load_bytes(const void *from) {
    return (vint)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
}

QT_INLINE void store_bytes(void *to, vint integers) {
    const __m128i shorts = narrow((__m256i)integers);
    _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}

QT_INLINE vfloat load_across(const uint8_t *const *rows, size_t offset) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256((__m128)qt_load128(rows[0] + offset)),
                                (__m128)qt_load128(rows[4] + offset), 1);
}

QT_INLINE vbyte look_up(const int8_t table[16], vbyte codes) {
    return (vbyte)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256((__m128i)qt_load128(table)),
                                      (__m256i)codes);
}

QT_INLINE uint64_t equal_halves(const uint8_t *from, uint16_t half) {
    uint64_t bits = 0;
    QT_UNROLL
    for (int i = 0; i < 2; i++) {
        const __m256i bytes =
            _mm256_packs_epi16((__m256i)((vushort)load(from + 64 * i) == half),
                               (__m256i)((vushort)load(from + 64 * i + 32) == half));
        bits |= (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_permute4x64_epi64(bytes, 0xd8))
                << 32 * i;
    }
    return bits;
}
