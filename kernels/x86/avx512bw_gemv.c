// AVX-512 without VNNI: kernels that read packed tiles.
// clang-format off
#define TILE_SIZES(X, format) \
    X(gemv_avx512bw_16x1, 16, 1, format) \
    X(gemv_avx512bw_16x2, 16, 2, format) \
    X(gemv_avx512bw_16x4, 16, 4, format) \
    X(gemv_avx512bw_16x8, 16, 8, format)
// clang-format on

#include "kernels/x86/gemv.h"
