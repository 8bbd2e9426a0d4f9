// AVX-512 VNNI, with GFNI to extract a bit field in one step: kernels that read packed tiles.
// clang-format off
#define TILE_SIZES(X, format) \
    X(gemv_avx512gfni_16x1, 16, 1, format)
// clang-format on

#include "kernels/x86/gemv.h"
