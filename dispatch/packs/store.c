#include "dispatch/packs/store.h"

#include "dispatch/machine/resources.h"
#include "dispatch/packs/pages.h"

const void *qt_weight_slice(const struct qt_weight *weight, enum qt_hold hold, int64_t slice) {
    const uint8_t *first = hold == QT_HOLD_NATIVE ? weight->blocks : weight->pack;
    return slice ? first + slice * qt_slice_bytes(weight->tensor.plan, hold) : first;
}

void qt_pack_store_init(struct qt_pack_store *store, const struct qt_settings *settings) {
    *store = (struct qt_pack_store){.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .budget = settings->pack_bytes,
                                    .budget_given = settings->pack_bytes_given};
}

// The budget was set before the model was loaded. Originals that were read into memory or locked
// there, and the KV cache, have since taken their share of what is available.
int64_t qt_pack_store_room(const struct qt_pack_store *store) {
    // At a ulimit it is the host's next allocation that fails, so it keeps half under any budget.
    const int64_t in_limits = (qt_pages_allowed() - store->bytes) / 2;
    const int64_t room = QT_MIN(store->budget - store->charged, in_limits);
    const int64_t available = qt_available_memory("");
    if (!available)
        return room;
    const int64_t without_packs = available + store->bytes - store->unwritten;
    return QT_MIN(room, without_packs / (store->budget_given ? 1 : 2) - store->bytes);
}

static void account(struct qt_pack_store *store, struct qt_weight *weight, int sign) {
    const int64_t bytes = sign * (int64_t)qt_pack_bytes(&weight->tensor);
    store->charged += sign * qt_charged_bytes(&weight->tensor);
    store->bytes += bytes;
    store->unwritten += weight->written ? 0 : bytes;
    store->peak_bytes = QT_MAX(store->peak_bytes, store->bytes);
}

static size_t pages_for(const struct qt_tensor_plan *tensor) {
    return tensor->plan->pack_bytes && !tensor->over_budget ? qt_whole_pages(qt_pack_bytes(tensor))
                                                            : 0;
}

void qt_pack_store_admit(struct qt_pack_store *store, struct qt_tensor_plan **tensors, size_t count,
                         bool others_read) {
    pthread_mutex_lock(&store->lock);
    qt_share_room(tensors, count, qt_pack_store_room(store));

    // One allocation, so that small tensors and the tails of large ones lie in huge pages too.
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += pages_for(tensors[i]);
    uint8_t *next = bytes ? qt_pages_new(bytes) : NULL;
    struct qt_mapping mapping = {0};
    for (size_t i = 0; i < count; i++) {
        struct qt_weight *weight = (struct qt_weight *)tensors[i];
        if (!pages_for(tensors[i]))
            continue;
        if (!next) {
            weight->lacks_memory = true;
            continue;
        }
        weight->pack = next;
        next += pages_for(tensors[i]);
        weight->store = store;
        pthread_mutex_init(&weight->writing, NULL);
        if (!others_read && !tensors[i]->plan->reads_original)
            weight->give_back =
                qt_mapping_of(&mapping, weight->blocks, qt_original_bytes(tensors[i]));
        account(store, weight, 1);
    }
    pthread_mutex_unlock(&store->lock);
}

void qt_weight_drop_pack(struct qt_weight *weight) {
    if (!weight->pack)
        return;
    qt_pages_free(weight->pack, qt_pack_bytes(&weight->tensor));
    weight->pack = NULL;
    pthread_mutex_destroy(&weight->writing);
    pthread_mutex_lock(&weight->store->lock);
    account(weight->store, weight, -1);
    pthread_mutex_unlock(&weight->store->lock);
}

static void finish_pack(struct qt_weight *weight) {
    qt_give_back(weight->give_back, weight->blocks, qt_original_bytes(&weight->tensor));
    pthread_mutex_lock(&weight->store->lock);
    weight->store->unwritten -= (int64_t)qt_pack_bytes(&weight->tensor);
    atomic_store_explicit(&weight->written, true, memory_order_release);
    pthread_mutex_unlock(&weight->store->lock);
}

void qt_weight_pack(struct qt_weight *weight, struct qt_team *team, int ith, int nth) {
    const struct qt_plan *plan = weight->tensor.plan;
    if (ith == 0) {
        pthread_mutex_lock(&weight->writing);
        team->packs = qt_weight_awaits_packing(weight, plan->hold);
    }
    qt_barrier(team->workspace, nth);
    const bool packs = team->packs;
    for (int64_t slice = 0; packs && slice < weight->tensor.slices; slice++)
        plan->shape.operation->pack(&plan->shape, plan->hold,
                                    qt_weight_slice(weight, QT_HOLD_NATIVE, slice),
                                    (void *)qt_weight_slice(weight, plan->hold, slice), ith, nth);
    qt_barrier(team->workspace, nth);
    if (ith == 0) {
        if (packs)
            finish_pack(weight);
        pthread_mutex_unlock(&weight->writing);
    }
}
