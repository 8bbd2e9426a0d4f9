#include "dispatch/packs/originals.h"

#include "dispatch/packs/loans.h"
#include "dispatch/packs/threads.h"

#include <sys/mman.h>

void qt_examine_originals(struct qt_tensor_plan **tensors, size_t count) {
    struct qt_mapping mapping = {0};
    for (size_t i = 0; i < count; i++) {
        struct qt_weight *weight = (struct qt_weight *)tensors[i];
        const size_t bytes = qt_original_bytes(tensors[i]);
        weight->give_back = qt_mapping_of(&mapping, weight->blocks, bytes);
        weight->locked = qt_is_locked(weight->blocks, bytes);
    }
}

// The originals of shared packs have been given back already. Those without an owner are the
// library's, and its caller's business.
int64_t qt_loaded_bytes(struct qt_tensor_plan **tensors, size_t count) {
    int64_t loaded = 0;
    for (size_t i = 0; i < count; i++) {
        const struct qt_weight *weight = (struct qt_weight *)tensors[i];
        const bool anonymous =
            weight->give_back != QT_MAPPING_FILE_VIEW && weight->give_back != QT_MAPPING_FILE_COPY;
        if (weight->owner && !tensors[i]->shared && !weight->given_back &&
            (anonymous || weight->locked))
            loaded += (int64_t)qt_original_bytes(tensors[i]);
    }
    return loaded;
}

static bool needs_proof(const struct qt_weight *weight) {
    return weight->give_back == QT_MAPPING_OTHER && !weight->tensor.keeps_original;
}

void qt_secure_original(struct qt_weight *weight, const struct qt_plan *plan) {
    const struct qt_operation *operation = plan->shape.operation;
    if (weight->give_back == QT_MAPPING_ERASABLE) // for the plan of a file that was then refused
        weight->give_back = QT_MAPPING_OTHER;
    if (!needs_proof(weight))
        return;
    if (qt_loan_prove(weight->owner, weight->blocks, qt_original_bytes(&weight->tensor)))
        weight->give_back = QT_MAPPING_LOAN;
    else if (weight->may_be_erased && operation->can_unpack &&
             operation->can_unpack(&plan->shape, plan->hold))
        weight->give_back = QT_MAPPING_ERASABLE;
    else
        weight->tensor.keeps_original = true;
}

static bool secure_if_packed(size_t index, void *tensors) {
    struct qt_tensor_plan *tensor = ((struct qt_tensor_plan **)tensors)[index];
    if (tensor->plan->pack_bytes && !tensor->shared)
        qt_secure_original((struct qt_weight *)tensor, tensor->plan);
    return true;
}

void qt_secure_originals(struct qt_tensor_plan **tensors, size_t count, int threads) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (tensors[i]->plan->pack_bytes && needs_proof((struct qt_weight *)tensors[i]))
            bytes += qt_original_bytes(tensors[i]);
    qt_for_each(count, qt_threads_for(bytes, threads), secure_if_packed, (void *)tensors);
}

void qt_unlock_original(const struct qt_weight *weight) {
    const struct qt_page_range range =
        qt_pages_within(weight->blocks, qt_original_bytes(&weight->tensor));
    if (weight->locked && range.bytes)
        munlock(range.first, range.bytes);
}

// Past RLIMIT_MEMLOCK a pack stays unlocked, as a part of the host's own weights would.
void qt_lock_pack(const struct qt_weight *weight, const void *pack, size_t bytes) {
    if (weight->locked)
        mlock2(pack, bytes, MLOCK_ONFAULT);
}
