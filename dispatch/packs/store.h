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
    const void *owner; // of the memory that they lie in, or NULL
    char name[64];     // may be empty
    enum qt_mapping_kind give_back;
    bool locked;        // by the host
    bool given_back;    // for a pack file, which may since have been refused
    bool may_be_erased; // the hook sees every read of it

    // These are set on admission.
    struct qt_pack_store *store;
    uint8_t *pack;                  // or NULL
    struct qt_mapped_packs *mapped; // the pack file that it lies in, or NULL
    bool lacks_memory;              // its pack was within the budget, but could not be allocated

    atomic_bool written;
    pthread_mutex_t writing;
};

struct qt_pack_store {
    pthread_mutex_t lock;
    int64_t budget;
    bool budget_given;
    int64_t charged;                   // private packs, and the originals that are kept beside them
    _Atomic int64_t bytes, peak_bytes; // private packs alone; may be read without the lock
    int64_t unwritten;                 // of those, what the kernel does not count yet
    _Atomic int64_t shared_bytes, peak_shared_bytes; // packs in pack files
    int64_t promised; // to models that are loaded, and have yet to compute
    struct qt_promise *promises;
};

void qt_pack_store_init(struct qt_pack_store *store, const struct qt_settings *settings);

// What further weights may take now, by the budget and by the memory that is left.
struct qt_room qt_pack_store_room(struct qt_pack_store *store);

// Sets room aside for a model that is being loaded. `load` names the load, and this is called with
// the same bytes for each `owner` of a part of the model's memory.
void qt_pack_store_promise(struct qt_pack_store *store, uint64_t load, const void *owner,
                           int64_t bytes);
// Ends the promise to the owner's model, and returns its bytes.
int64_t qt_pack_store_withdraw(struct qt_pack_store *store, const void *owner);

struct qt_admission {
    int64_t promised; // to these weights, and just withdrawn

    // These are set by it.
    int64_t budget;    // as it stood for them
    int64_t memory;    // that was available to them
    bool memory_binds; // that, or a ulimit, refused a pack for which the budget had room
};

// Shares the room among the `tensor`s of new weights, and allocates their packs without writing
// them. The weights have their `give_back`.
void qt_pack_store_admit(struct qt_pack_store *store, struct qt_tensor_plan **tensors, size_t count,
                         struct qt_admission *admission);

void qt_weight_drop_pack(struct qt_weight *weight);

// Puts an erased original back, and keeps it from then on. Without `contents`, for memory that is
// about to be freed, it only makes the pages accessible.
void qt_weight_restore(struct qt_weight *weight, bool contents);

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
// The same for one thread that is in no team.
void qt_weight_pack_alone(struct qt_weight *weight);
