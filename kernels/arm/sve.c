// SVE's SDOT by lane. It needs none of NEON's extensions, which the A64FX lacks.
#include "kernels/arm/arm.h"
#include "kernels/arm/sve_vectors.h"

static const enum qt_order ORDER = QT_QUADS;

QT_INLINE vints dot(vints sum, vbytes rows, vbytes columns, int lane) {
    // The indexed operand must be one of z0 to z7. Unless it is pinned, GCC loads it into another
    // register and copies it.
    register vbytes low __asm__("z0") = columns;
    __asm__("" : "+w"(low));
    return lane == 0   ? svdot_lane_s32(sum, rows, low, 0)
           : lane == 1 ? svdot_lane_s32(sum, rows, low, 1)
           : lane == 2 ? svdot_lane_s32(sum, rows, low, 2)
                       : svdot_lane_s32(sum, rows, low, 3);
}

#include "kernels/arm/tile.h"

TILE_KERNELS(standard_sve_4x12, false, QT_STANDARD_SCHEMES, 4, 12)
TILE_KERNELS(deep_sve_4x12, true, QT_DEEP_SCHEMES, 4, 12)

int64_t qt_peak_sve(int rounds) {
    return peak(rounds);
}
