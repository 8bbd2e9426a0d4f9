// The subjects of one trial, and what measuring has found of each.
#pragma once

#include "tuner/measure/trial.h"

struct qt_result {
    struct qt_subject subject;
    bool kept; // its time is wanted to full precision, even if it loses

    double seconds; // of one run of the whole target, or one repeat of a probe; 0 if it failed
    double spread;
    int samples;
    bool quiet;            // its time rests on undisturbed samples alone
    double second_seconds; // in a second race, if it was quiet there
    double work;           // of a probe
    bool warm;             // its check was long and undisturbed enough to count as a sample
    bool as_plain;         // the peer has no other path, and these are the figures of its plain one
    char path[QT_PATH_NAME_SIZE];
    char failure[160]; // "" if none
};

// It starts out zeroed; free `at`. A peer's plain path comes before its other one.
struct qt_results {
    struct qt_result *at;
    int count;
    bool patient;                   // its race goes on past the allowance, for quiet times
    int samples, disturbed_samples; // of all subjects together
};

static inline double qt_disturbed_share(const struct qt_results *results) {
    return (double)results->disturbed_samples / QT_MAX(results->samples, 1);
}

// The pointer lasts until the next addition. A subject that is there already is not added again.
struct qt_result *qt_results_add(struct qt_results *results, struct qt_subject subject);
struct qt_result *qt_results_find(const struct qt_results *results, struct qt_subject subject);

// The variants that are worth timing for this shape and n.
void qt_add_variants(struct qt_results *results, const struct qt_shape *shape, int n,
                     uint32_t allowed, bool has_blas);
void qt_add_handoffs(struct qt_results *results, const struct qt_operation *operation, int peer);
void qt_add_peak_probe(struct qt_results *results, const struct qt_peak *peak, uint32_t allowed);
void qt_add_read_probes(struct qt_results *results);

// The best figure of the probes of one kind, per second; 0 if there is none.
double qt_probed_rate(const struct qt_results *results, enum qt_kind kind);
