// Decides how each tensor of a model is held, within the memory that there is for packs. The hook,
// the library and every report get their answer from here.
#pragma once

#include "dispatch/plan/planner.h"

// One tensor of weights: slices of one shape, one after the other, such as a layer's experts.
struct qt_tensor_plan {
    struct qt_planner *planner;
    int threads; // that its hold is chosen for
    int64_t slices;
    uintptr_t position; // of two tensors that are alike, the one at the lower is packed first

    const struct qt_plan *plan;
    bool over_budget; // its plan has a pack, but it must do without
};

// A tensor's plan before it competes with others: the best whose pack the whole budget could take.
// NULL without memory.
const struct qt_plan *qt_first_plan(struct qt_planner *planner, const struct qt_shape *shape,
                                    int64_t slices, int threads);

// Shares `room` bytes among tensors that have their first plans, the most rewarding first. It may
// give one a plan with a smaller pack, and sets `over_budget`. It sorts the array.
void qt_share_room(struct qt_tensor_plan **tensors, size_t count, int64_t room);

size_t qt_slice_bytes(const struct qt_plan *plan, enum qt_hold hold); // from one slice to the next
size_t qt_original_bytes(const struct qt_tensor_plan *tensor);
size_t qt_pack_bytes(const struct qt_tensor_plan *tensor); // that its plan asks for
// What it counts against the budget: its pack, and its original if that is read beside the pack.
int64_t qt_charged_bytes(const struct qt_tensor_plan *tensor);
