// AVX-512 VNNI: kernels that read packed tiles.
// clang-format off
#define SHAPES(X, format) \
    X(gemv_avx512vnni_64x1, 64, 1, format) \
    X(gemv_avx512vnni_32x4, 32, 4, format)
// clang-format on

#include "kernels/x86/gemv.h"
