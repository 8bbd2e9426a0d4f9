// What vectors.h needs from AVX-512, with or without VNNI.
#pragma once

enum { LANES = 16 };
typedef __m512i vinteger;

#define VECTOR(name) _mm512_##name
#ifdef __AVX512VNNI__
#define VNNI_ENCODING ""
#define VNNI(name) _mm512_##name##_epi32
#endif

QT_INLINE __m512 load_float16s(const void *p) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(p));
}

// E4M3 scales, which read as IEEE halves once they are shifted left by 7.
QT_INLINE __m512 load_float8s(const void *p) {
    return _mm512_cvtph_ps(_mm256_slli_epi16(_mm256_cvtepu8_epi16(_mm_loadu_si128(p)), 7));
}

QT_INLINE __m512i load_bytes(const void *p) {
    return _mm512_cvtepu8_epi32(_mm_loadu_si128(p));
}

QT_INLINE __m512i load_table(const void *p) {
    return _mm512_broadcast_i32x4(_mm_loadu_si128(p));
}

// Each byte, negated where that of `signs` is negative. Where it is 0 the result is of no use.
QT_INLINE __m512i flip_signs(__m512i bytes, __m512i signs) {
    return _mm512_mask_sub_epi8(bytes, _mm512_movepi8_mask(signs), _mm512_setzero_si512(), bytes);
}
