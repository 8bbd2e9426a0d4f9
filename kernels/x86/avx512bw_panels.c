// AVX-512 without VNNI: kernels with a panel, and the peak.
// clang-format off
#define TILE_SIZES(X) \
    X(standard_avx512bw_32x4, STANDARD, 32, 4) \
    X(standard_avx512bw_32x6, STANDARD, 32, 6)
// clang-format on

#include "kernels/x86/panels.h"
#include "kernels/x86/peak.h"

int64_t qt_peak_avx512bw(int rounds) {
    return peak(rounds);
}
