// QTUNE_CHECK: sampled outputs of a computed node against a float64 reference.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

enum { QT_MOST_EARLY_SAMPLES = 64 };

struct qt_samples {
    int count;
    uint64_t seed;
    struct qt_expected early[QT_MOST_EARLY_SAMPLES]; // of a task that may overwrite its input
};

// One thread calls the first before the task runs, and the second when all have finished it.
void qt_choose_samples(const struct qt_task *task, struct qt_samples *samples);
void qt_check_task(const struct qt_task *task, const struct qt_samples *samples);
