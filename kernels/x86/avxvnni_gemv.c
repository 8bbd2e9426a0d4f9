// AVX-VNNI: kernels that read packed tiles.
// clang-format off
#define TILE_SIZES(X, format) \
    X(gemv_avxvnni_16x1, 16, 1, format) \
    X(gemv_avxvnni_16x4, 16, 4, format)
// clang-format on

#include "kernels/x86/gemv.h"
