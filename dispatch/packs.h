// Weights, and the cache of their packs. It admits and never evicts. Thread-safe.
#pragma once

#include "dispatch/mapping.h"
#include "dispatch/shelf.h"
#include "variants/threads/workspace.h"

#include <pthread.h>
#include <stdatomic.h>

enum qt_refusal { QT_NOT_REFUSED, QT_OVER_BUDGET, QT_NO_MEMORY };

// Matrices of one shape, one after the other: a dense tensor, its slices, or experts.
struct qt_weight {
    const uint8_t *blocks;
    int64_t slices;
    struct qt_shelf *shelf;
    int threads; // that it is planned for
    const struct qt_plan *plan;

    // Set on admission.
    struct qt_packs *cache;
    uint8_t *pack; // or NULL
    enum qt_refusal refusal;
    enum qt_mapping_kind give_back;

    atomic_bool written;
    pthread_mutex_t writing;
};

struct qt_packs {
    pthread_mutex_t lock;
    int64_t budget;
    bool default_budget;
    int64_t charged;                   // packs, and the originals that are read beside them
    _Atomic int64_t bytes, peak_bytes; // packs alone; may be read without the lock
    int64_t unwritten;                 // of those, what the kernel does not count yet
};

void qt_packs_init(struct qt_packs *cache, const struct qt_settings *settings);

// The plan for `slices` matrices, among those whose pack the whole budget could hold.
const struct qt_plan *qt_packs_plan(const struct qt_packs *cache, struct qt_shelf *shelf,
                                    const struct qt_shape *shape, int64_t slices, int threads);

// Gives packs to new weights, the most rewarding first, while the budget lasts. It sorts the array,
// and may change a plan for one with a smaller pack. No pack is written yet.
// `others_read`: another backend reads the originals, so they stay resident.
void qt_packs_admit(struct qt_packs *cache, struct qt_weight **weights, size_t count,
                    bool others_read);

void qt_weight_drop_pack(struct qt_weight *weight);

size_t qt_weight_bytes(const struct qt_weight *weight);      // of the original
size_t qt_weight_pack_bytes(const struct qt_weight *weight); // that its plan asks for

// One matrix in the layout that a variant reads.
const void *qt_weight_slice(const struct qt_weight *weight, enum qt_layout layout, int64_t slice);

static inline bool qt_weight_awaits_packing(struct qt_weight *weight, enum qt_layout layout) {
    return layout != QT_NATIVE && !atomic_load_explicit(&weight->written, memory_order_acquire);
}

// Threads that multiply together.
struct qt_team {
    struct qt_workspace *workspace;
    bool packs; // thread 0 tells the others
};

// All of a team's threads call this. It writes the pack, or waits for the team that is doing so.
void qt_weight_pack(struct qt_weight *weight, struct qt_team *team, int ith, int nth);
