// Where a variant of the matrix product keeps what, in a workspace.
#pragma once

#include "variants/matmul/variant.h"

struct qt_matmul_scratch {
    size_t tile_bytes; // of one tile of quantized columns

    // The shared scratch starts with a round's tiles of columns, or with those of the sources.
    int tiles, source_tiles;
    // A variant that splits k sums `slices` of it apart. The shared scratch has room, from
    // `partial_sums` on, for the slices of `split_tiles` output tiles.
    int slices, slice_depth, split_tiles;
    size_t partial_sums;
    size_t shared_bytes;

    // A thread's own scratch starts with `own_tiles` tiles of columns. The rest are offsets.
    int own_tiles;
    size_t panels, transcoded, sums;
    size_t panel_bytes;
    size_t own_bytes;
};

struct qt_matmul_scratch qt_matmul_scratch_of(const struct qt_matmul_variant *variant,
                                              enum qt_format_id format, int64_t k);
