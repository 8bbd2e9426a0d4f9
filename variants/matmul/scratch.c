#include "variants/matmul/scratch.h"

#include "variants/threads/team.h"

enum {
    // A larger product runs in rounds, so scratch does not grow with n.
    ROUND_COLUMNS = 512,
    SOURCE_COLUMNS = 2048,
    SHARED_BYTES = 12 << 20,
    // A block that a thread readies for itself should stay in its second-level cache.
    OWN_COLUMNS = 256,
    OWN_BYTES = 512 << 10,
    MOST_SLICES = 16,
};

static int tiles_for(const struct qt_kernel *kernel, size_t tile_bytes, int columns, size_t bytes) {
    return (int)QT_MIN((size_t)QT_DIV_UP(columns, kernel->columns), QT_DIV_UP(bytes, tile_bytes));
}

struct qt_matmul_scratch qt_matmul_scratch_of(const struct qt_matmul_variant *variant,
                                              enum qt_format_id format, int64_t k) {
    const struct qt_kernel *kernel = &variant->kernels[format];
    const int superblocks = (int)QT_DIV_UP(k, QT_SUPERBLOCK);
    const size_t sum_bytes = sizeof(float) * kernel->rows * kernel->columns;
    struct qt_matmul_scratch s = {
        .tile_bytes = superblocks * kernel->activation_bytes, .slices = 1, .slice_depth = (int)k};
    s.tiles = tiles_for(kernel, s.tile_bytes, ROUND_COLUMNS, SHARED_BYTES);
    if (kernel->bundles.columns)
        s.source_tiles = tiles_for(kernel, s.tile_bytes, SOURCE_COLUMNS, SHARED_BYTES);
    s.own_tiles = tiles_for(kernel, s.tile_bytes, OWN_COLUMNS, OWN_BYTES);

    size_t sum_tiles = 1, transcoded = 0;
    if (kernel->unpack) {
        s.panel_bytes = variant->depth / QT_SUPERBLOCK * kernel->panel_bytes;
        if (k > variant->depth)
            sum_tiles = (size_t)s.tiles * variant->stack;
        if (variant->layout == QT_NATIVE && !kernel->reads_rows)
            transcoded = qt_matrix_bytes(format, QT_PACKED, kernel->rows, variant->depth);
    } else if (variant->depth) {
        // The slices decide the bits of the outputs, so they depend on nothing but k.
        s.slice_depth = QT_MAX(variant->depth, QT_DIV_UP(superblocks, MOST_SLICES) * QT_SUPERBLOCK);
        sum_tiles = s.slices = (int)QT_DIV_UP(k, s.slice_depth);
        s.split_tiles = QT_TALLIES;
    }
    sum_tiles = QT_MAX(sum_tiles, (size_t)variant->streams);
    s.partial_sums = QT_MAX(s.tiles, s.source_tiles) * s.tile_bytes;
    s.shared_bytes = s.partial_sums + sum_bytes * s.split_tiles * s.slices;
    s.panels = s.own_tiles * s.tile_bytes;
    s.transcoded = s.panels + variant->stack * s.panel_bytes;
    s.sums = s.transcoded + QT_DIV_UP(transcoded, QT_LINE) * QT_LINE;
    s.own_bytes = s.sums + sum_tiles * sum_bytes;
    return s;
}

bool qt_matmul_reserve(struct qt_workspace *workspace, const struct qt_matmul_variant *variant,
                       enum qt_format_id format, int64_t k, int threads) {
    const struct qt_matmul_scratch s = qt_matmul_scratch_of(variant, format, k);
    return qt_workspace_reserve(workspace, s.own_bytes, s.shared_bytes, threads);
}
