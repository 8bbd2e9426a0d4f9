// Packs the common formats without decoding them.
#pragma once

#include "kernels/layout.h"

// Writes a packed tile from `depth` weights of each of its 16 rows. The same columns of the next
// tile's rows, `next_tile` bytes on, are prefetched.
typedef void qt_packer(const uint8_t *const *rows, int64_t depth, size_t next_tile, uint8_t *tile);

// NULL for a format that is packed through its decoder.
extern qt_packer *const qt_packers[QT_QUANTIZED_COUNT];
