#include "dispatch/packs/store.h"

#include "dispatch/machine/resources.h"
#include "dispatch/numa/numa.h"
#include "dispatch/packs/originals.h"
#include "dispatch/packs/pages.h"
#include "dispatch/packs/sharing.h"
#include "dispatch/support/lock.h"
#include "variants/threads/seating.h"

#include <stdlib.h>

struct qt_promise {
    struct qt_promise *next;
    uint64_t load;
    const void *owner;
    int64_t bytes;
};

const void *qt_weight_slice(const struct qt_weight *weight, enum qt_hold hold, int64_t slice) {
    const uint8_t *first = hold == QT_HOLD_NATIVE ? weight->blocks : weight->pack;
    return slice ? first + slice * qt_slice_bytes(weight->tensor.plan, hold) : first;
}

void qt_pack_store_init(struct qt_pack_store *store, const struct qt_settings *settings) {
    *store = (struct qt_pack_store){.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .budget = settings->pack_bytes,
                                    .budget_given = settings->pack_bytes_given};
}

// The shares of the memory that weights may take. The rest is for the KV cache, the host's compute
// buffers and other programs. A promise was made before the cache took its part, and to break it
// would leave a weight with neither a pack nor ggml's repacking.
static const double DEFAULT_SHARE = 0.5, GIVEN_SHARE = 0.75, RESIDENT_SHARE = 0.875,
                    PROMISED_SHARE = 0.9375;

// `loaded` is what the new weights' originals have already taken from the available memory.
static struct qt_room room_for(const struct qt_pack_store *store, int64_t loaded,
                               struct qt_admission *admission) {
    // At a ulimit it is the host's next allocation that fails, so it keeps half under any budget.
    const int64_t in_limits = (qt_pages_allowed() - store->bytes) / 2 - store->promised;
    // Some hosts have loaded their weights by the time that the default budget is set.
    admission->budget = store->budget + (store->budget_given ? 0 : loaded / 2);
    const int64_t in_budget = admission->budget - store->charged - store->promised;
    struct qt_room room = {QT_MIN(in_budget, in_limits), INT64_MAX, in_limits};
    const int64_t available = qt_available_memory("");
    admission->memory = QT_MIN(available ? available + loaded : INT64_MAX, qt_pages_allowed());
    if (!available)
        return room;
    // What there would be without any packs, and without the new weights.
    const double memory = (double)(available + loaded + store->bytes - store->unwritten);
    const int64_t taken = store->bytes + store->promised;
    const int64_t usual = (int64_t)(memory * (store->budget_given ? GIVEN_SHARE : DEFAULT_SHARE));
    const int64_t most = (int64_t)(memory * PROMISED_SHARE);
    const int64_t promised = QT_MIN(admission->promised, most - taken);
    const int64_t in_memory = QT_MAX(usual - taken, promised);
    room.charges = QT_MIN(room.charges, in_memory);
    room.resident = (admission->promised ? most : (int64_t)(memory * RESIDENT_SHARE)) - taken;
    room.copies = QT_MIN(room.copies, (int64_t)(memory * GIVEN_SHARE) - taken);
    return room;
}

struct qt_room qt_pack_store_room(struct qt_pack_store *store) {
    qt_lock(&store->lock);
    const struct qt_room room = room_for(store, 0, &(struct qt_admission){0});
    qt_unlock(&store->lock);
    return room;
}

void qt_pack_store_promise(struct qt_pack_store *store, uint64_t load, const void *owner,
                           int64_t bytes) {
    struct qt_promise *promise = malloc(sizeof *promise);
    if (!promise)
        return;
    qt_lock(&store->lock);
    const struct qt_promise *earlier = store->promises;
    while (earlier && earlier->load != load)
        earlier = earlier->next;
    store->promised += earlier ? 0 : bytes;
    *promise = (struct qt_promise){store->promises, load, owner, bytes};
    store->promises = promise;
    qt_unlock(&store->lock);
}

int64_t qt_pack_store_withdraw(struct qt_pack_store *store, const void *owner) {
    qt_lock(&store->lock);
    const struct qt_promise *own = store->promises;
    while (own && own->owner != owner)
        own = own->next;
    const struct qt_promise ended = own ? *own : (struct qt_promise){0};
    for (struct qt_promise **link = &store->promises, *at; own && (at = *link);) {
        if (at->load != ended.load) {
            link = &at->next;
            continue;
        }
        *link = at->next;
        free(at);
    }
    store->promised -= ended.bytes;
    qt_unlock(&store->lock);
    return ended.bytes;
}

static void account(struct qt_pack_store *store, struct qt_weight *weight, int sign) {
    const int64_t bytes = sign * (int64_t)qt_pack_bytes(&weight->tensor);
    store->charged += sign * qt_charged_bytes(&weight->tensor);
    *(weight->mapped ? &store->shared_bytes : &store->bytes) += bytes;
    store->unwritten += weight->written ? 0 : bytes;
    store->peak_bytes = QT_MAX(store->peak_bytes, store->bytes);
    store->peak_shared_bytes = QT_MAX(store->peak_shared_bytes, store->shared_bytes);
}

static size_t pages_for(const struct qt_tensor_plan *tensor) {
    return qt_gets_pack(tensor) && !tensor->shared ? qt_whole_pages(qt_pack_bytes(tensor)) : 0;
}

static int by_position(const void *left, const void *right) {
    const uintptr_t a = (*(struct qt_tensor_plan *const *)left)->position;
    const uintptr_t b = (*(struct qt_tensor_plan *const *)right)->position;
    return (a > b) - (a < b);
}

static void place(struct qt_weight *weight, uint8_t *pages) {
    weight->pack = pages;
    if (!qt_keeps_original(&weight->tensor))
        qt_unlock_original(weight);
    qt_lock_pack(weight, pages, pages_for(&weight->tensor));
}

void qt_pack_store_admit(struct qt_pack_store *store, struct qt_tensor_plan **tensors, size_t count,
                         struct qt_admission *admission) {
    qt_lock(&store->lock);
    const int64_t charges =
        qt_share_room(tensors, count, room_for(store, qt_loaded_bytes(tensors, count), admission));
    const int64_t unspent = admission->budget - store->charged - store->promised - charges;

    // One allocation, so that small tensors and the tails of large ones lie in huge pages too. It
    // is in about the order of first use, so that few of those are half written at any time.
    qsort((void *)tensors, count, sizeof(struct qt_tensor_plan *), by_position);
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += pages_for(tensors[i]);
    uint8_t *next = bytes ? qt_pages_new(bytes) : NULL;
    for (size_t i = 0; i < count; i++) {
        struct qt_weight *weight = (struct qt_weight *)tensors[i];
        admission->memory_binds |=
            tensors[i]->over_budget && qt_charged_bytes(tensors[i]) <= unspent;
        weight->lacks_memory = pages_for(tensors[i]) && !next;
        if (pages_for(tensors[i]) && next) {
            place(weight, next);
            next += pages_for(tensors[i]);
        }
        if (!weight->pack)
            continue;
        weight->store = store;
        pthread_mutex_init(&weight->writing, NULL);
        account(store, weight, 1);
    }
    qt_unlock(&store->lock);
}

void qt_weight_drop_pack(struct qt_weight *weight) {
    if (!weight->pack)
        return;
    qt_lock(&weight->store->lock);
    account(weight->store, weight, -1);
    qt_unlock(&weight->store->lock);
    if (weight->mapped)
        qt_leave_pack_file(weight->mapped);
    else
        qt_pages_free(weight->pack, qt_pack_bytes(&weight->tensor));
    weight->pack = NULL;
    pthread_mutex_destroy(&weight->writing);
}

void qt_weight_restore(struct qt_weight *weight, bool contents) {
    if (weight->give_back != QT_MAPPING_ERASABLE || !weight->pack)
        return;
    const struct qt_plan *plan = weight->tensor.plan;
    qt_lock(&weight->writing);
    const bool erased = weight->written && !qt_keeps_original(&weight->tensor);
    if (erased)
        qt_unerase(weight->blocks, qt_original_bytes(&weight->tensor));
    for (int64_t slice = 0; erased && contents && slice < weight->tensor.slices; slice++)
        plan->shape.operation->unpack(&plan->shape, qt_weight_slice(weight, plan->hold, slice),
                                      (void *)qt_weight_slice(weight, QT_HOLD_NATIVE, slice));
    qt_lock(&weight->store->lock);
    weight->store->charged -= qt_charged_bytes(&weight->tensor);
    weight->tensor.keeps_original = true;
    weight->give_back = QT_MAPPING_OTHER;
    weight->store->charged += qt_charged_bytes(&weight->tensor);
    qt_unlock(&weight->store->lock);
    qt_unlock(&weight->writing);
}

static void give_back(const struct qt_weight *weight, size_t begin, size_t end) {
    if (!qt_keeps_original(&weight->tensor))
        qt_give_back(weight->give_back, weight->blocks + begin, end - begin);
}

// The original goes as the pack comes, a few megabytes at a time, so that a large weight is never
// resident twice.
//
// Threads that fault on one huge page each clear one, and all but one are thrown away. So with many
// small slices, each thread takes whole ones, unless NUMA nodes need their rows of every slice.
static void write_share(const struct qt_weight *weight, struct qt_team *team, int ith, int nth) {
    enum { STEP = 2 << 20, LEAST_PER_THREAD = 512 << 10 };
    const struct qt_plan *plan = weight->tensor.plan;
    const struct qt_operation *operation = plan->shape.operation;
    const size_t bytes = qt_slice_bytes(plan, QT_HOLD_NATIVE);
    int64_t first = 0, last = weight->tensor.slices;
    if (nth > 1 && last >= nth && bytes < (size_t)nth * STEP &&
        !qt_seating_of(team->workspace, nth)) {
        first = last * ith / nth;
        last = last * (ith + 1) / nth;
        ith = 0;
        nth = 1;
    }
    const size_t step = QT_MAX((size_t)STEP, (size_t)nth * LEAST_PER_THREAD);
    const int rounds = (int)QT_MAX(bytes / step, 1), parts = nth * rounds;
    size_t given = (size_t)first * bytes;
    for (int64_t slice = first; slice < last; slice++) {
        const size_t begin = (size_t)slice * bytes, end = begin + bytes;
        for (int part = ith * rounds; part < (ith + 1) * rounds; part++) {
            operation->pack(&plan->shape, plan->hold, weight->blocks + begin,
                            (void *)qt_weight_slice(weight, plan->hold, slice), part, parts);
            if (rounds > 1 && operation->share_start)
                give_back(weight, begin + operation->share_start(&plan->shape, ith * rounds, parts),
                          begin + operation->share_start(&plan->shape, part + 1, parts));
        }
        if (end - given < step || slice + 1 == last)
            continue;
        qt_barrier(team->workspace, nth);
        if (ith == 0)
            give_back(weight, given, end);
        given = end;
    }
}

static void finish_pack(struct qt_weight *weight) {
    give_back(weight, 0, qt_original_bytes(&weight->tensor));
    qt_lock(&weight->store->lock);
    weight->store->unwritten -= (int64_t)qt_pack_bytes(&weight->tensor);
    atomic_store_explicit(&weight->written, true, memory_order_release);
    qt_unlock(&weight->store->lock);
}

void qt_weight_pack(struct qt_weight *weight, struct qt_team *team, int ith, int nth) {
    if (ith == 0) {
        qt_lock(&weight->writing);
        team->packs = qt_weight_awaits_packing(weight, weight->tensor.plan->hold);
        if (team->packs)
            qt_bind_pack(team->workspace, nth, weight->pack,
                         qt_slice_bytes(weight->tensor.plan, weight->tensor.plan->hold),
                         weight->tensor.slices);
    }
    qt_barrier(team->workspace, nth);
    const bool packs = team->packs;
    if (packs)
        write_share(weight, team, ith, nth);
    qt_barrier(team->workspace, nth);
    if (ith == 0) {
        if (packs)
            finish_pack(weight);
        qt_unlock(&weight->writing);
    }
}

void qt_weight_pack_alone(struct qt_weight *weight) {
    qt_lock(&weight->writing);
    if (qt_weight_awaits_packing(weight, weight->tensor.plan->hold)) {
        write_share(weight, &(struct qt_team){0}, 0, 1);
        finish_pack(weight);
    }
    qt_unlock(&weight->writing);
}
