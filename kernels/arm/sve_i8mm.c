// SVE's SMMLA: each 128 bits hold two rows of one column, then the same rows of the next.
#include "kernels/arm/arm.h"
#include "kernels/arm/sve_vectors.h"

static const enum qt_order ORDER = QT_OCTETS;

QT_INLINE vints dot(vints sum, vbytes rows, vbytes columns, int lane) {
    (void)lane;
    return svmmla_s32(sum, columns, rows);
}

#include "kernels/arm/tile.h"

TILE_KERNELS(standard_sve_i8mm_4x12, false, QT_STANDARD_SCHEMES, 4, 12)
TILE_KERNELS(deep_sve_i8mm_4x12, true, QT_DEEP_SCHEMES, 4, 12)
