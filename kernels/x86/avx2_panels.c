// AVX2: kernels with a panel, and the peak.
// clang-format off
#define TILE_SIZES(X) \
    X(standard_avx2_16x4, STANDARD, 16, 4)
// clang-format on

#include "kernels/x86/panels.h"
#include "kernels/x86/peak.h"

int64_t qt_peak_avx2(int rounds) {
    return peak(rounds);
}
