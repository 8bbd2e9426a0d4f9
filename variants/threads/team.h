// The inside of a workspace, and how a driver's threads share out their work through it.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "kernels/compiler.h"
#include "variants/threads/workspace.h"

enum { QT_CACHE_LINE = 128 }; // the largest of the three architectures

// Counts the pieces of one thread's share that have been taken, by it or by others.
struct qt_cursor {
    _Alignas(QT_CACHE_LINE) atomic_int_least64_t taken;
};

// What a run has left in the scratch for the next, such as quantized activations. The driver
// chooses the numbers. All zeros means that the scratch holds nothing of use.
struct qt_leftover {
    uint64_t tag;
    uint64_t form[5];
};

struct qt_workspace {
    _Alignas(QT_CACHE_LINE) atomic_int arrived;
    _Alignas(QT_CACHE_LINE) atomic_uint generation;
    _Alignas(QT_CACHE_LINE) atomic_int finished;
    struct qt_leftover leftover;

    _Alignas(QT_CACHE_LINE) int threads;
    size_t own_bytes, shared_bytes;
    struct qt_cursor *cursors; // the start of the one allocation
    uint8_t *own, *shared;     // page-aligned; thread i has own_bytes from own + i * own_bytes on
};

// Takes one of `pieces` pieces of work: from the thread's own share, in order, and then from its
// neighbours' shares. `victim` starts at 0. Returns -1 when none is left.
int64_t qt_take_piece(struct qt_workspace *workspace, int64_t pieces, int ith, int nth,
                      int *victim);

// Makes the thread's share whole again, for another round. A barrier must come before and after.
void qt_reset_share(struct qt_workspace *workspace, int ith);

// Every thread ends its run with this. The last one readies the workspace for the next run.
void qt_leave(struct qt_workspace *workspace, int nth, const struct qt_leftover *leftover);
