// Plain NEON, for cores without SDOT.
#include "kernels/arm/arm.h"
#include "kernels/arm/neon_vectors.h"

static const enum qt_order ORDER = QT_PAIRS;

// A weight is at most 128 in size and an activation 127, so the sum of two products fits 16 bits.
QT_INLINE vints dot(vints sum, vbytes rows, vbytes column, int lane) {
    (void)lane;
    const int16x8_t first = vmull_s8(vget_low_s8(rows), vget_low_s8(column));
    return vpadalq_s16(sum, vmlal_high_s8(first, rows, column));
}

#include "kernels/arm/gemv.h"

TILE_KERNELS(standard_neon_8x4, false, QT_STANDARD_SCHEMES, 8, 4)
TILE_KERNELS(deep_neon_8x4, true, QT_DEEP_SCHEMES, 8, 4)

bool qt_gemv_neon_16x1(const struct qt_format *f, struct qt_kernel *out) {
    return describe_gemv(f, 1, out);
}

bool qt_gemv_neon_16x4(const struct qt_format *f, struct qt_kernel *out) {
    return describe_gemv(f, 4, out);
}

int64_t qt_peak_neon(int rounds) {
    return peak(rounds);
}
