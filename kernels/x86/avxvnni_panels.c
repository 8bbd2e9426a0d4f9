// AVX-VNNI: kernels with a panel, and the peak.
// clang-format off
#define TILE_SIZES(X) \
    X(standard_avxvnni_16x3, STANDARD, 16, 3) \
    X(standard_avxvnni_16x4, STANDARD, 16, 4) \
    X(deep_avxvnni_16x4, DEEP, 16, 4)
// clang-format on

#include "kernels/x86/panels.h"
#include "kernels/x86/peak.h"

int64_t qt_peak_avxvnni(int rounds) {
    return peak(rounds);
}
