// A planner and the plans that it has made, shared by all tensors of a shape. Thread-safe.
#pragma once

#include "dispatch/plan.h"

struct qt_shelf;

struct qt_shelf *qt_shelf_new(const struct qt_settings *settings, const struct qt_plan_host *host);
void qt_shelf_free(struct qt_shelf *shelf); // accepts NULL

// One line on where the plans come from.
const char *qt_shelf_notice(const struct qt_shelf *shelf);

// As qt_plan_new, but the shelf owns the plan.
const struct qt_plan *qt_shelf_plan(struct qt_shelf *shelf, const struct qt_shape *shape,
                                    int threads, size_t max_pack_bytes);
