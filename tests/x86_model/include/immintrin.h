// Stands before the compiler's <immintrin.h> on the include path. It keeps the intrinsics up to
// AVX2, and defines the later ones that the kernels use, after their descriptions in Intel's
// manual. A kernel that uses another fails to compile until it gets a line here.
#pragma once

#include <stdint.h>
#include <string.h>

// The compilers' headers for AVX2 accept only <immintrin.h> as their includer.
#define _IMMINTRIN_H_INCLUDED
#define __IMMINTRIN_H
// clang-format off
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
// clang-format on

#include "tests/x86_model/bf16.h"

typedef float __m512 __attribute__((vector_size(64), may_alias));
typedef long long __m512i __attribute__((vector_size(64), may_alias));
typedef short __m512bh __attribute__((vector_size(64), may_alias));
typedef short __m256bh __attribute__((vector_size(32), may_alias));
typedef uint16_t __mmask16;
typedef uint32_t __mmask32;
typedef uint64_t __mmask64;

// Every view of a register. A narrower vector is its start.
union zmm {
    __m512 ps;
    __m512i si;
    __m512bh bh;
    __m256 ps256[2];
    __m256i si256[2];
    __m256bh bh256[2];
    __m128 ps128[4];
    __m128i si128[4];
    float f32[16];
    int64_t i64[8];
    int32_t i32[16];
    uint32_t u32[16];
    int16_t i16[32];
    uint16_t u16[32];
    int8_t i8[64];
    uint8_t u8[64];
};

// clang-format off
#define PS(x) ((union zmm){.ps = (x)})
#define SI(x) ((union zmm){.si = (x)})
#define BH(x) ((union zmm){.bh = (x)})
#define SI256(x) ((union zmm){.si256 = {(x)}})
#define SI128(x) ((union zmm){.si128 = {(x)}})

// The register whose element i in that view is the expression.
#define EACH(view, ...) ({ \
    union zmm r; \
    for (int i = 0; i < (int)(sizeof r.view / sizeof *r.view); i++) r.view[i] = (__VA_ARGS__); \
    r; })
// The same for two halves, which the compiler can then keep in registers.
#define HALVES(view, ...) ({ \
    union zmm r; \
    { enum { i = 0 }; r.view[i] = (__VA_ARGS__); } \
    { enum { i = 1 }; r.view[i] = (__VA_ARGS__); } \
    r; })
// A bit for each of `count` elements.
#define MASK(count, ...) ({ \
    uint64_t r = 0; \
    for (int i = 0; i < (count); i++) r |= (uint64_t)(__VA_ARGS__) << i; \
    r; })

#define MODEL static inline __attribute__((unused))

// Instructions that do to each half what their AVX2 form does.
#define AS_AVX2_SI(name) MODEL __m512i _mm512_##name(__m512i a, __m512i b) { return HALVES(si256, _mm256_##name(SI(a).si256[i], SI(b).si256[i])).si; }
#define AS_AVX2_PS(name) MODEL __m512 _mm512_##name(__m512 a, __m512 b) { return HALVES(ps256, _mm256_##name(PS(a).ps256[i], PS(b).ps256[i])).ps; }
#define AS_AVX2_FMA(name) MODEL __m512 _mm512_##name(__m512 a, __m512 b, __m512 c) { return HALVES(ps256, _mm256_##name(PS(a).ps256[i], PS(b).ps256[i], PS(c).ps256[i])).ps; }
AS_AVX2_SI(add_epi8) AS_AVX2_SI(sub_epi8) AS_AVX2_SI(max_epi32) AS_AVX2_SI(shuffle_epi8)
AS_AVX2_SI(madd_epi16) AS_AVX2_SI(maddubs_epi16)
AS_AVX2_SI(unpacklo_epi16) AS_AVX2_SI(unpackhi_epi16) AS_AVX2_SI(unpacklo_epi32) AS_AVX2_SI(unpackhi_epi32)
AS_AVX2_SI(unpacklo_epi64) AS_AVX2_SI(unpackhi_epi64)
AS_AVX2_PS(max_ps) AS_AVX2_PS(unpacklo_ps) AS_AVX2_PS(unpackhi_ps)
AS_AVX2_FMA(fmadd_ps) AS_AVX2_FMA(fnmadd_ps)
MODEL __m512i _mm512_abs_epi8(__m512i a) { return HALVES(si256, _mm256_abs_epi8(SI(a).si256[i])).si; }

// Constants, loads and stores. A masked load does not touch the elements that it leaves out.
MODEL __m512i _mm512_setzero_si512(void) { return (__m512i){0}; }
MODEL __m512i _mm512_set1_epi8(char x) { return HALVES(si256, _mm256_set1_epi8(x)).si; }
MODEL __m512i _mm512_set1_epi16(short x) { return HALVES(si256, _mm256_set1_epi16(x)).si; }
MODEL __m512i _mm512_set1_epi32(int x) { return HALVES(si256, _mm256_set1_epi32(x)).si; }
MODEL __m512i _mm512_set1_epi64(long long x) { return HALVES(si256, _mm256_set1_epi64x(x)).si; }
MODEL __m512 _mm512_set1_ps(float x) { return HALVES(ps256, _mm256_set1_ps(x)).ps; }
MODEL __m512i _mm512_loadu_si512(const void *p) { return HALVES(si256, _mm256_loadu_si256((const __m256i *)p + i)).si; }
MODEL __m512 _mm512_loadu_ps(const void *p) { return (__m512)_mm512_loadu_si512(p); }
MODEL void _mm512_storeu_si512(void *p, __m512i a) { memcpy(p, &a, sizeof a); }
MODEL void _mm512_storeu_ps(void *p, __m512 a) { memcpy(p, &a, sizeof a); }
MODEL __m512i masked_load(uint64_t k, const void *p, int size) { return EACH(u8, k >> i / size & 1 ? ((const uint8_t *)p)[i] : 0).si; }
MODEL __m512 _mm512_maskz_loadu_ps(__mmask16 k, const void *p) { return (__m512)masked_load(k, p, 4); }
MODEL __m512i _mm512_maskz_loadu_epi16(__mmask32 k, const void *p) { return masked_load(k, p, 2); }
MODEL __m256i _mm256_maskz_loadu_epi16(__mmask16 k, const void *p) { return SI(masked_load(k, p, 2)).si256[0]; }

// Conversions.
MODEL __m512 _mm512_cvtph_ps(__m256i a) { return HALVES(ps256, _mm256_cvtph_ps(SI256(a).si128[i])).ps; }
MODEL __m512i _mm512_cvtepu16_epi32(__m256i a) { return HALVES(si256, _mm256_cvtepu16_epi32(SI256(a).si128[i])).si; }
MODEL __m512i _mm512_cvtepu8_epi32(__m128i a) { return HALVES(si256, _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(a[i]))).si; }
MODEL __m512i _mm512_cvtepi8_epi32(__m128i a) { return HALVES(si256, _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(a[i]))).si; }
MODEL __m256i _mm512_cvtepi32_epi16(__m512i a) { const union zmm x = SI(a); return EACH(u16, x.u32[i % 16]).si256[0]; }
MODEL __m128i _mm512_cvtepi32_epi8(__m512i a) { const union zmm x = SI(a); return EACH(u8, x.u32[i % 16]).si128[0]; }

// Moves between lanes. The rest of a cast's result is undefined, so it is filled with NaNs.
MODEL __m512i _mm512_broadcast_i32x4(__m128i a) { return HALVES(si256, _mm256_broadcastsi128_si256(a)).si; }
MODEL __m512 _mm512_insertf32x4(__m512 a, __m128 b, int at) { union zmm x = PS(a); x.ps128[at] = b; return x.ps; }
MODEL __m512 _mm512_castps128_ps512(__m128 a) { return _mm512_insertf32x4((__m512)_mm512_set1_epi8(-1), a, 0); }
MODEL __m512 _mm512_shuffle_f32x4(__m512 a, __m512 b, int by) { const union zmm x[] = {PS(a), PS(b)}; return EACH(ps128, x[i / 2].ps128[by >> 2 * i & 3]).ps; }
MODEL __m512 _mm512_shuffle_ps(__m512 a, __m512 b, int by) { const union zmm x[] = {PS(a), PS(b)}; return EACH(u32, x[i / 2 % 2].u32[i / 4 * 4 + (by >> i % 4 * 2 & 3)]).ps; }

// Masks.
MODEL __mmask64 _mm512_movepi8_mask(__m512i a) { return (uint32_t)_mm256_movemask_epi8(SI(a).si256[0]) | (uint64_t)_mm256_movemask_epi8(SI(a).si256[1]) << 32; }
MODEL __mmask32 _mm512_cmpeq_epi16_mask(__m512i a, __m512i b) { const union zmm x = SI(a), y = SI(b); return MASK(32, x.u16[i] == y.u16[i]); }
#define _mm512_cmp_ps_mask(a, b, how) ((__mmask16)(_mm256_movemask_ps(_mm256_cmp_ps(PS(a).ps256[0], PS(b).ps256[0], how)) | _mm256_movemask_ps(_mm256_cmp_ps(PS(a).ps256[1], PS(b).ps256[1], how)) << 8))
MODEL __m512i _mm512_mask_sub_epi8(__m512i rest, __mmask64 k, __m512i a, __m512i b) { const union zmm x = SI(rest), y = SI(_mm512_sub_epi8(a, b)); return EACH(u8, k >> i & 1 ? y.u8[i] : x.u8[i]).si; }
// clang-format on

// VNNI. The bytes are widened to 16 bits, the even and the odd ones apart, so nothing saturates.
MODEL __m256i _mm256_dpwssd_avx_epi32(__m256i sums, __m256i a, __m256i b) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}

MODEL __m256i _mm256_dpbusd_avx_epi32(__m256i sums, __m256i a, __m256i b) {
    sums = _mm256_dpwssd_avx_epi32(sums, a & _mm256_set1_epi16(0xff),
                                   _mm256_srai_epi16(_mm256_slli_epi16(b, 8), 8));
    return _mm256_dpwssd_avx_epi32(sums, _mm256_srli_epi16(a, 8), _mm256_srai_epi16(b, 8));
}

// clang-format off
#define AS_AVX_VNNI(name) MODEL __m512i _mm512_##name##_epi32(__m512i sums, __m512i a, __m512i b) { return HALVES(si256, _mm256_##name##_avx_epi32(SI(sums).si256[i], SI(a).si256[i], SI(b).si256[i])).si; }
AS_AVX_VNNI(dpbusd) AS_AVX_VNNI(dpwssd)
    // clang-format on

    // GFNI. Bit `bit` of a byte becomes the parity of the byte under row 7 - bit of its matrix.
    MODEL __m512i _mm512_gf2p8affine_epi64_epi8(__m512i bytes, __m512i matrices, int constant) {
    typedef uint64_t words __attribute__((vector_size(64)));
    const uint64_t ones = 0x0101010101010101;
    words result = (words)_mm512_set1_epi8((char)constant);
    for (int bit = 0; bit < 8; bit++) {
        words x = (words)bytes & ((words)matrices >> 8 * (7 - bit) & 0xff) * ones;
        for (int shift = 4; shift; shift /= 2)
            x ^= x >> shift;
        result ^= (x & ones) << bit;
    }
    return (__m512i)result;
}

// BF16. The odd product is added first, and each addition rounds.
MODEL __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
    const union zmm x = BH(a), y = BH(b);
    union zmm s = PS(sums);
    for (int i = 31; i >= 0; i--)
        s.f32[i / 2] = add_bf16_product(s.f32[i / 2], x.u16[i], y.u16[i]);
    return s.ps;
}

MODEL __m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low) {
    const union zmm x[] = {PS(low), PS(high)};
    return EACH(u16, rounded_to_bf16(x[i / 16].u32[i % 16])).bh;
}

MODEL __m256bh _mm512_cvtneps_pbh(__m512 a) {
    return BH(_mm512_cvtne2ps_pbh(a, a)).bh256[0];
}

// Kernels have names of their own.
#undef EACH
#undef HALVES
#undef MASK
#undef MODEL
