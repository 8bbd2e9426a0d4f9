// Where a variant of the matrix product keeps what, in a workspace.
#pragma once

#include "variants/matmul/variant.h"

struct qt_matmul_scratch {
    size_t tile_bytes; // of one tile of quantized columns
    int tiles;         // that the shared scratch has room for
    // Offsets in a thread's own scratch, which starts with one tile of columns.
    size_t panels, transcoded, sums;
    size_t panel_bytes;
    size_t own_bytes;
};

struct qt_matmul_scratch qt_matmul_scratch_of(const struct qt_matmul_variant *variant,
                                              enum qt_format_id format, int64_t k);
