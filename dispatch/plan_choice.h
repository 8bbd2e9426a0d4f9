// The rules: which hold wins a tensor, and which candidate wins one n within a hold.
#pragma once

#include "dispatch/plan_table.h"

struct qt_question {
    const struct qt_planner *planner;
    struct qt_shape shape;
    int threads;
    enum qt_hold hold;
};

// Fills in all but `last_n`.
struct qt_choice qt_choose(const struct qt_question *question, int64_t n);

// Sets the plan's hold, basis and seconds. The question's own hold is ignored.
void qt_choose_hold(const struct qt_question *question, size_t max_pack_bytes,
                    struct qt_plan *plan);

// Seconds of the workload that the plan's pack saves.
double qt_pack_saving(const struct qt_planner *planner, const struct qt_plan *plan);
