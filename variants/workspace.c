// The size and the life of scratch memory.
#include "variants/workspace.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "variants/team.h"

// A larger product runs in rounds, so scratch does not grow with n.
enum { ROUND_COLUMNS = 512, ROUND_BYTES = 12 << 20 };
enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

static size_t round_up(size_t bytes, size_t unit) {
    return QT_DIV_UP(bytes, unit) * unit;
}

struct qt_scratch qt_scratch_of(const struct qt_variant *variant, enum qt_format_id format,
                                int64_t k) {
    const struct qt_kernel *kernel = &variant->kernels[format];
    struct qt_scratch s = {.tile_bytes = QT_DIV_UP(k, QT_STRIP) * kernel->activation_bytes};
    s.tiles = (int)QT_MIN(QT_DIV_UP(ROUND_COLUMNS, (size_t)kernel->columns),
                          QT_DIV_UP(ROUND_BYTES, s.tile_bytes));
    size_t sum_tiles = 1, transcoded = 0;
    if (kernel->unpack) {
        s.panel_bytes = variant->depth / QT_STRIP * kernel->panel_bytes;
        if (k > variant->depth)
            sum_tiles = (size_t)s.tiles * variant->stack;
        if (variant->layout == QT_NATIVE)
            transcoded = qt_matrix_bytes(format, QT_PACKED, kernel->rows, variant->depth);
    }
    s.panels = s.tile_bytes;
    s.transcoded = s.panels + variant->stack * s.panel_bytes;
    s.sums = s.transcoded + round_up(transcoded, QT_LINE);
    s.own_bytes = s.sums + sum_tiles * kernel->rows * kernel->columns * sizeof(float);
    return s;
}

struct qt_workspace *qt_workspace_new(void) {
    struct qt_workspace *workspace = aligned_alloc(QT_CACHE_LINE, sizeof *workspace);
    if (workspace)
        memset(workspace, 0, sizeof *workspace);
    return workspace;
}

void qt_workspace_free(struct qt_workspace *workspace) {
    if (workspace)
        free(workspace->cursors);
    free(workspace);
}

static size_t cursor_bytes(int threads) {
    return round_up(threads * sizeof(struct qt_cursor), PAGE);
}

bool qt_workspace_reserve(struct qt_workspace *workspace, const struct qt_variant *variant,
                          enum qt_format_id format, int64_t k, int threads) {
    const struct qt_scratch s = qt_scratch_of(variant, format, k);
    const size_t own = QT_MAX(workspace->own_bytes, round_up(s.own_bytes, PAGE));
    const size_t shared = QT_MAX(workspace->shared_bytes, s.tiles * s.tile_bytes);
    threads = QT_MAX(workspace->threads, threads);
    if (own == workspace->own_bytes && shared == workspace->shared_bytes &&
        threads == workspace->threads)
        return true;

    // Huge pages: every row of weights streams all the activations past the TLB.
    const size_t bytes = cursor_bytes(threads) + threads * own + shared;
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : PAGE, bytes) != 0)
        return false;
    if (bytes >= HUGE_PAGE)
        (void)madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    memset(memory, 0, cursor_bytes(threads));
    free(workspace->cursors);
    workspace->cursors = memory;
    workspace->own = (uint8_t *)memory + cursor_bytes(threads);
    workspace->shared = workspace->own + threads * own;
    workspace->own_bytes = own;
    workspace->shared_bytes = shared;
    workspace->threads = threads;
    workspace->held.tag = 0;
    return true;
}
