// What vectors.h needs from AVX2, with or without AVX-VNNI.
#pragma once

enum { LANES = 8 };
typedef __m256i vinteger;

#define VECTOR(name) _mm256_##name
#ifdef __AVXVNNI__
#define VNNI_ENCODING "%{vex%} "
#define VNNI(name) _mm256_##name##_avx_epi32
#endif

QT_INLINE __m256 load_float16s(const void *p) {
    return _mm256_cvtph_ps(_mm_loadu_si128(p));
}

// E4M3 scales, which read as IEEE halves once they are shifted left by 7.
QT_INLINE __m256 load_float8s(const void *p) {
    return _mm256_cvtph_ps(_mm_slli_epi16(_mm_cvtepu8_epi16(_mm_loadl_epi64(p)), 7));
}

QT_INLINE __m256i load_bytes(const void *p) {
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64(p));
}

QT_INLINE __m256i load_table(const void *p) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128(p));
}

// Each byte, negated where that of `signs` is negative. Where it is 0 the result is of no use.
QT_INLINE __m256i flip_signs(__m256i bytes, __m256i signs) {
    return _mm256_sign_epi8(bytes, signs);
}
