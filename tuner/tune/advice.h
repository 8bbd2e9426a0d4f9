// What the stored measurements mean for a model: thread counts, and the change in speed.
#pragma once

#include "tuner/targets/plans.h"
#include "tuner/tune/schedule.h"
#include "tuner/verdict/verdict.h"

struct qt_advisor {
    const struct qt_targets *targets;
    struct qt_plans plans;
    const struct qt_numbers *batches; // the user's, or empty
    const int *threads;               // the likeliest first
    int thread_count;
};

// What some of a target's tensors will run in one phase.
struct qt_outlook {
    const char *name;
    enum qt_hold hold;
    // Of all of them, per token; 0 unless measured at this very thread count.
    double seconds, host_seconds;
    bool doubtful; // its race is
};

struct qt_outlook qt_outlook_of(const struct qt_advisor *advisor, const struct qt_planned *planned,
                                enum qt_phase phase, int threads);

struct qt_advice {
    int threads[QT_PHASE_COUNT];
    // Beside llama.cpp on as many threads; NaN where that was not measured.
    double product_gain[QT_PHASE_COUNT], predicted_gain[QT_PHASE_COUNT];
};

struct qt_advice qt_advise(const struct qt_advisor *advisor);
