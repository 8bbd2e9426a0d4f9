// How tuning ends: it runs the model itself, vetoes a plan that loses, and finds the best settings.
#pragma once

#include "tuner/tune/contest.h"
#include "tuner/tune/database.h"

struct qt_closing {
    struct qt_venue venue;
    struct qt_tuning_db *db;
    const struct qt_targets *targets;
    const int *threads; // the likeliest first
    int thread_count;
    int depth; // the most that is wanted; 0: the usual

    bool has_verdict;
    struct qt_model_verdict verdict;
    struct qt_error why_none;
};

// Whether the model can be run here; if not, it sets `why_none`. Free `venue.bench.preload`.
bool qt_closing_prepare(struct qt_closing *closing, const char *model);

// Takes a stored verdict that is complete and not stale, if there is one.
void qt_closing_recall(struct qt_closing *closing);

// Measures until the venue's deadline at the latest, and stores what it finds. A model that cannot
// be measured is no error: that sets `why_none`.
enum qt_outcome qt_closing_measure(struct qt_closing *closing);
