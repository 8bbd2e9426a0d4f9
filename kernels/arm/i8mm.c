// SMMLA: an accumulator holds two rows of one column, then the same rows of the next.
#include "kernels/arm/arm.h"
#include "kernels/arm/neon_vectors.h"

static const enum qt_order ORDER = QT_OCTETS;

QT_INLINE vints dot(vints sum, vbytes rows, vbytes columns, int lane) {
    (void)lane;
    return vmmlaq_s32(sum, columns, rows);
}

#include "kernels/arm/tile.h"

TILE_KERNELS(standard_i8mm_8x6, false, QT_STANDARD_SCHEMES, 8, 6)
TILE_KERNELS(standard_i8mm_8x4, false, QT_STANDARD_SCHEMES, 8, 4)
TILE_KERNELS(deep_i8mm_8x6, true, QT_DEEP_SCHEMES, 8, 6)
TILE_KERNELS(deep_i8mm_8x8, true, QT_FOLDED_SCHEMES, 8, 8)

int64_t qt_peak_i8mm(int rounds) {
    return peak(rounds);
}
