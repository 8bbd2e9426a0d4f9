// AVX-512 VNNI: kernels with a panel, and the peak.
// clang-format off
#define TILE_SIZES(X) \
    X(standard_avx512vnni_32x4, STANDARD, 32, 4) \
    X(standard_avx512vnni_32x6, STANDARD, 32, 6) \
    X(standard_avx512vnni_48x4, STANDARD, 48, 4) \
    X(deep_avx512vnni_32x6, DEEP, 32, 6) \
    X(deep_avx512vnni_48x4, DEEP, 48, 4)
// clang-format on

#include "kernels/x86/panels.h"
#include "kernels/x86/peak.h"

int64_t qt_peak_avx512vnni(int rounds) {
    return peak(rounds);
}
