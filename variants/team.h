// The inside of a workspace, for the driver.
#pragma once

#include <stdatomic.h>

#include "variants/workspace.h"

enum { QT_CACHE_LINE = 128 }; // the largest of the three architectures

// The pieces of a thread's share that have been taken, by it or by others.
struct qt_cursor {
    _Alignas(QT_CACHE_LINE) atomic_int_least64_t taken;
};

// Which quantized activations the scratch holds.
struct qt_held {
    uint64_t tag;
    qt_quantize_fn *quantize;
    int64_t k;
    uint32_t key;
    int columns, threads;
};

struct qt_workspace {
    _Alignas(QT_CACHE_LINE) atomic_int arrived;
    _Alignas(QT_CACHE_LINE) atomic_uint generation;
    _Alignas(QT_CACHE_LINE) atomic_int finished;
    struct qt_held held;

    _Alignas(QT_CACHE_LINE) int threads;
    size_t own_bytes, shared_bytes;
    struct qt_cursor *cursors; // the start of the one allocation
    uint8_t *own, *shared;
};

// Where one variant keeps what, for one format and k.
struct qt_scratch {
    size_t tile_bytes; // one tile of quantized columns
    int tiles;         // that the shared scratch holds
    // Offsets in a thread's own scratch, which starts with one tile of columns.
    size_t panels, transcoded, sums;
    size_t panel_bytes;
    size_t own_bytes;
};

struct qt_scratch qt_scratch_of(const struct qt_variant *variant, enum qt_format_id format,
                                int64_t k);

// Takes one of `pieces` pieces of work: from the thread's own share, in order, and then from its
// neighbours' shares. `victim` starts at 0. Returns -1 when none is left.
int64_t qt_take_piece(struct qt_workspace *workspace, int64_t pieces, int ith, int nth,
                      int *victim);

// Makes the thread's share whole again. A barrier must come before and after.
void qt_reset_share(struct qt_workspace *workspace, int ith);

// Ends a thread's run. The last one readies the workspace for the next.
void qt_leave(struct qt_workspace *workspace, int nth, const struct qt_held *held);
