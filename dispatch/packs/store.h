// Weights, and the store of their packs. It admits packs and never evicts one. Thread-safe.
#pragma once

#include "dispatch/packs/mapping.h"
#include "dispatch/plan/budget.h"
#include "variants/threads/workspace.h"

#include <pthread.h>
#include <stdatomic.h>

struct qt_weight {
    struct qt_tensor_plan tensor; // first, so that a pointer to it converts to the weight
    const uint8_t *blocks;

    // These are set on admission.
    struct qt_pack_store *store;
    uint8_t *pack;     // or NULL
    bool lacks_memory; // its pack was within the budget, but could not be allocated
    enum qt_mapping_kind give_back;

    atomic_bool written;
    pthread_mutex_t writing;
};

struct qt_pack_store {
    pthread_mutex_t lock;
    int64_t budget;
    bool budget_given;
    int64_t charged;                   // packs, and the originals that are read beside them
    _Atomic int64_t bytes, peak_bytes; // packs alone; may be read without the lock
    int64_t unwritten;                 // of those, what the kernel does not count yet
};

void qt_pack_store_init(struct qt_pack_store *store, const struct qt_settings *settings);

// The bytes that further packs may take now, by the budget and by the memory that is left.
int64_t qt_pack_store_room(const struct qt_pack_store *store);

// Shares that room among the `tensor`s of new weights, and allocates their packs without writing
// them. With `others_read`, another backend reads the originals, so they stay resident.
void qt_pack_store_admit(struct qt_pack_store *store, struct qt_tensor_plan **tensors, size_t count,
                         bool others_read);

void qt_weight_drop_pack(struct qt_weight *weight);

// One slice, as a variant of that hold reads it.
const void *qt_weight_slice(const struct qt_weight *weight, enum qt_hold hold, int64_t slice);

static inline bool qt_weight_awaits_packing(struct qt_weight *weight, enum qt_hold hold) {
    return hold != QT_HOLD_NATIVE && !atomic_load_explicit(&weight->written, memory_order_acquire);
}

// Threads that compute together.
struct qt_team {
    struct qt_workspace *workspace;
    bool packs; // by this, thread 0 tells the others whether they are to write a pack
};

// All of a team's threads call this. It writes the pack, or waits for the team that is doing so.
void qt_weight_pack(struct qt_weight *weight, struct qt_team *team, int ith, int nth);
