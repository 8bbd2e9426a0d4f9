// Decides how each tensor of a model is held, within the memory that there is for packs. The hook,
// the library and every report get their answer from here.
#pragma once

#include "dispatch/plan/planner.h"

enum { QT_PACK_ALIGNMENT = 64 };

// One tensor of weights: slices of one shape, one after the other, such as a layer's experts.
struct qt_tensor_plan {
    struct qt_planner *planner;
    int threads; // that its hold is chosen for
    int64_t slices;
    uintptr_t position; // of two tensors that are alike, the one at the lower is packed first

    const struct qt_plan *plan;
    bool keeps_original; // whatever its plan: another backend reads it, or it cannot be given back
    bool shared;         // its pack lies in a pack file, and needs no room
    bool over_budget;    // its plan has a pack, but it must do without
    double worth;        // seconds that its pack saves, per byte of whatever is scarcest
};

// What a group of tensors may take, in bytes.
struct qt_room {
    int64_t charges;  // private packs, and the originals that are kept beside them
    int64_t resident; // all packs and originals
    int64_t copies;   // the charges, and ggml's repacked copies of the tensors without a pack
};

// A tensor's plan before it competes with others: the best whose pack the whole budget could take.
// NULL without memory.
const struct qt_plan *qt_first_plan(struct qt_planner *planner, const struct qt_shape *shape,
                                    int64_t slices, int threads);
// Whether the shape would get a pack if memory were no object.
bool qt_would_pack(struct qt_planner *planner, const struct qt_shape *shape);

// Shares the room among tensors that have their first plans, to those first that gain most per
// byte. It may give one a plan with a smaller pack, and sets `over_budget`. It sorts the array,
// and returns the charges.
int64_t qt_share_room(struct qt_tensor_plan **tensors, size_t count, struct qt_room room);

// Whether ggml's repacking, where ggml offers it, beats qtune's kernels on the file's blocks for a
// tensor that gets no pack.
bool qt_prefers_repacking(const struct qt_tensor_plan *tensor);

static inline bool qt_gets_pack(const struct qt_tensor_plan *tensor) {
    return tensor->plan->pack_bytes && !tensor->over_budget;
}

// Beside its pack, if it gets one.
static inline bool qt_keeps_original(const struct qt_tensor_plan *tensor) {
    return tensor->keeps_original || tensor->plan->reads_original;
}

size_t qt_slice_bytes(const struct qt_plan *plan, enum qt_hold hold); // from one slice to the next
size_t qt_original_bytes(const struct qt_tensor_plan *tensor);
size_t qt_pack_bytes(const struct qt_tensor_plan *tensor); // that its plan asks for
// What its pack counts against the budget: itself, and its original if that is kept.
int64_t qt_charged_bytes(const struct qt_tensor_plan *tensor);
// What it keeps in memory, once the room has been shared.
int64_t qt_resident_bytes(const struct qt_tensor_plan *tensor);
