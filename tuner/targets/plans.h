// The plans that the hook would give the targets, with a model's tensors sharing the memory budget.
#pragma once

#include "dispatch/plan/planner.h"
#include "tuner/targets/targets.h"

// Those of a target's tensors that get one plan. Only a short budget gives a target a second.
struct qt_planned {
    const struct qt_target *target;
    const struct qt_plan *plan;
    int64_t slices;         // matrices in the model; 1 without one
    int64_t packed_slices;  // of them, that get their pack
    int64_t pack_bytes;     // of those together
    bool prefers_repacking; // the others go to ggml's repacking, if it offers that
};

struct qt_plans {
    struct qt_planned *at; // in the order of the selected targets; the caller frees it
    int count;
    int64_t pack_bytes, wanted_bytes; // that their packs get, and would take without a budget
    // These are for a model alone, and count all of its tensors.
    int64_t resident_bytes, stock_bytes; // in the hook, and in llama.cpp without repacking
    int64_t shared_bytes;                // of the packs that lie in a pack file
    char pack_file[PATH_MAX];            // "": there is none to use
    struct qt_error complaint;           // about one that cannot be used; may be empty
};

struct qt_plans qt_plan_targets(struct qt_planner *planner, const struct qt_targets *targets);
