// What a command measures or shows: the shapes of its models, or formats on given shapes.
#pragma once

#include "tuner/operations/adapter.h"

struct qt_targets {
    struct qt_model model; // empty without --model
    // First come the `count` that the flags select, a model's with the most work first. The rest of
    // a model follows, since it takes its share of the memory budget all the same.
    struct qt_target *at;
    int count, all_count;
};

// Without a model, it takes common shapes up to `last_stage`. It prints what is wrong, and returns
// an enum qt_exit.
int qt_targets_read(const struct qt_options *options, int last_stage, struct qt_targets *targets);
void qt_targets_free(struct qt_targets *targets);

const char *qt_targets_why_none(const struct qt_targets *targets);

static inline double qt_work_per_token(const struct qt_target *target) {
    return target->runs_per_token * target->shape.operation->multiply_adds(&target->shape, 1);
}
