// What the stored measurements mean for a model: thread counts, and the change in speed.
#pragma once

#include "tuner/tune/schedule.h"

enum qt_phase { QT_GENERATION, QT_PROMPTING, QT_PHASE_COUNT };

struct qt_advisor {
    const struct qt_planner *planner;
    const struct qt_targets *targets;
    const struct qt_numbers *batches; // the user's, or empty
    const int *threads;               // the likeliest first
    int thread_count;
    int64_t pack_bytes;
};

// What a group will run in one phase.
struct qt_outlook {
    const char *name;
    enum qt_hold hold;
    // Of all its matrices, per token; 0 unless measured at this very thread count.
    double seconds, host_seconds;
};

// `packed_share` of its packs are taken to fit the memory budget.
struct qt_outlook qt_outlook_of(const struct qt_advisor *advisor,
                                const struct qt_model_group *group, enum qt_phase phase,
                                int threads, double packed_share);

struct qt_advice {
    int threads[QT_PHASE_COUNT];
    double pack_bytes; // that the plans ask for
    // Beside llama.cpp on as many threads; NaN where that was not measured.
    double product_gain[QT_PHASE_COUNT], predicted_gain[QT_PHASE_COUNT];
};

struct qt_advice qt_advise(const struct qt_advisor *advisor);
