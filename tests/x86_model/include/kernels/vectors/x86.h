// Stands before kernels/vectors/x86.h on the include path, with intrinsics in place
// of its assembly.
#pragma once

#include <immintrin.h>

#include "kernels/vectors/types.h"

#define VECTOR_REGISTER "m"

#if LANES == 16
QT_INLINE vint add_short_products(vint sums, vint a, vint b) {
    return (vint)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
}

QT_INLINE vint add_byte_products(vint sums, vint unsigned_bytes, vint signed_bytes) {
    return (vint)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)unsigned_bytes, (__m512i)signed_bytes);
}

QT_INLINE vfloat add_bf16_products(vfloat sums, vfloat a, vfloat b) {
    return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b);
}
#else
QT_INLINE vint add_byte_products(vint sums, vint unsigned_bytes, vint signed_bytes) {
    return (vint)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)unsigned_bytes,
                                         (__m256i)signed_bytes);
}
#endif
