#include "variants/matmul/scratch.h"

// A larger product runs in rounds, so scratch does not grow with n.
enum { ROUND_COLUMNS = 512, ROUND_BYTES = 12 << 20 };

struct qt_matmul_scratch qt_matmul_scratch_of(const struct qt_matmul_variant *variant,
                                              enum qt_format_id format, int64_t k) {
    const struct qt_kernel *kernel = &variant->kernels[format];
    struct qt_matmul_scratch s = {.tile_bytes =
                                      QT_DIV_UP(k, QT_SUPERBLOCK) * kernel->activation_bytes};
    s.tiles = (int)QT_MIN(QT_DIV_UP(ROUND_COLUMNS, (size_t)kernel->columns),
                          QT_DIV_UP(ROUND_BYTES, s.tile_bytes));
    size_t sum_tiles = 1, transcoded = 0;
    if (kernel->unpack) {
        s.panel_bytes = variant->depth / QT_SUPERBLOCK * kernel->panel_bytes;
        if (k > variant->depth)
            sum_tiles = (size_t)s.tiles * variant->stack;
        if (variant->layout == QT_NATIVE)
            transcoded = qt_matrix_bytes(format, QT_PACKED, kernel->rows, variant->depth);
    }
    s.panels = s.tile_bytes;
    s.transcoded = s.panels + variant->stack * s.panel_bytes;
    s.sums = s.transcoded + QT_DIV_UP(transcoded, QT_LINE) * QT_LINE;
    s.own_bytes = s.sums + sum_tiles * kernel->rows * kernel->columns * sizeof(float);
    return s;
}

bool qt_matmul_reserve(struct qt_workspace *workspace, const struct qt_matmul_variant *variant,
                       enum qt_format_id format, int64_t k, int threads) {
    const struct qt_matmul_scratch s = qt_matmul_scratch_of(variant, format, k);
    return qt_workspace_reserve(workspace, s.own_bytes, s.tiles * s.tile_bytes, threads);
}
