// The originals of a host's weights: what they lie in, and whether they can be given back.
#pragma once

#include "dispatch/packs/store.h"

// Sets each weight's `give_back` and `locked`.
void qt_examine_originals(struct qt_tensor_plan **tensors, size_t count);

// The bytes of originals that the system does not count as available memory, because they are
// anonymous or locked.
int64_t qt_loaded_bytes(struct qt_tensor_plan **tensors, size_t count);

// Makes sure that an anonymous original can be given back under a plan, or else marks it as kept.
// It may read the whole weight, and the model's file.
void qt_secure_original(struct qt_weight *weight, const struct qt_plan *plan);
// The same for each weight whose plan has a pack.
void qt_secure_originals(struct qt_tensor_plan **tensors, size_t count, int threads);

// A host that has locked a weight in memory wants that for whatever is multiplied. So an original
// that will be given back is unlocked, and the pack is locked as its pages come in.
void qt_unlock_original(const struct qt_weight *weight);
void qt_lock_pack(const struct qt_weight *weight, const void *pack, size_t bytes);
