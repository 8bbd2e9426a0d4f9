// SDOT by lane: one instruction multiplies four rows by one of the four columns in a vector.
#include "kernels/arm/arm.h"
#include "kernels/arm/neon_vectors.h"

static const enum qt_order ORDER = QT_QUADS;

QT_INLINE vints dot(vints sum, vbytes rows, vbytes columns, int lane) {
    return lane == 0   ? vdotq_laneq_s32(sum, rows, columns, 0)
           : lane == 1 ? vdotq_laneq_s32(sum, rows, columns, 1)
           : lane == 2 ? vdotq_laneq_s32(sum, rows, columns, 2)
                       : vdotq_laneq_s32(sum, rows, columns, 3);
}

#include "kernels/arm/gemv.h"

TILE_KERNELS(standard_sdot_4x12, false, QT_STANDARD_SCHEMES, 4, 12)
TILE_KERNELS(standard_sdot_4x16, false, QT_STANDARD_SCHEMES, 4, 16)
TILE_KERNELS(standard_sdot_8x4, false, QT_STANDARD_SCHEMES, 8, 4)
TILE_KERNELS(deep_sdot_4x12, true, QT_DEEP_SCHEMES, 4, 12)
TILE_KERNELS(deep_sdot_4x16, true, QT_FOLDED_SCHEMES, 4, 16)

bool qt_gemv_sdot_16x1(const struct qt_format *f, struct qt_kernel *out) {
    return describe_gemv(f, 1, out);
}

bool qt_gemv_sdot_16x4(const struct qt_format *f, struct qt_kernel *out) {
    return describe_gemv(f, 4, out);
}

int64_t qt_peak_sdot(int rounds) {
    return peak(rounds);
}
