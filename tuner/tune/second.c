#include "tuner/tune/second.h"

#include <stdlib.h>
#include <string.h>

// These return NULL where the race has no such time.

static struct qt_result *timed(const struct qt_results *results,
                               const struct qt_candidate *candidate) {
    for (struct qt_result *at = results->at; at < results->at + results->count; at++)
        if (at->subject.candidate == candidate && at->seconds)
            return at;
    return NULL;
}

// A variant that only stands in for BLAS competes with BLAS alone.
static struct qt_result *fastest_in(const struct qt_results *results, enum qt_hold hold) {
    struct qt_result *best = NULL;
    for (struct qt_result *at = results->at; at < results->at + results->count; at++)
        if (at->subject.candidate->hold == hold && !at->subject.candidate->only_for_blas &&
            at->seconds && (!best || at->seconds < best->seconds))
            best = at;
    return best;
}

static struct qt_result *default_in(const struct qt_harness *harness, const struct qt_shape *shape,
                                    int n, const struct qt_results *results, enum qt_hold hold) {
    const struct qt_operation *operation = shape->operation;
    struct qt_result *handoff = timed(results, qt_handoff_of(operation, QT_HOLD_NATIVE));
    if (hold == QT_HOLD_HOST)
        return timed(results, qt_handoff_of(operation, QT_HOLD_HOST));
    const struct qt_candidate *variant =
        operation->default_variant(shape, hold, n, harness->settings.allowed, handoff != NULL);
    return variant ? timed(results, variant) : handoff;
}

// Until the second race, `kept` marks those who take part in it.
static void enter_if_it_wins(struct qt_result *challenger, struct qt_result *incumbent) {
    if (!challenger || !incumbent)
        return;
    const double noise =
        qt_noise_between(qt_standard_error(challenger->spread, challenger->samples),
                         qt_standard_error(incumbent->spread, incumbent->samples));
    if (challenger->seconds * (1 + noise) < incumbent->seconds)
        challenger->kept = incumbent->kept = true;
}

static void find_contenders(const struct qt_harness *harness, const struct qt_shape *shape, int n,
                            enum qt_hold usual_hold, const struct qt_results *results) {
    const struct qt_operation *operation = shape->operation;
    struct qt_result *usual = default_in(harness, shape, n, results, usual_hold);
    for (enum qt_hold hold = 0; hold < QT_HOLD_COUNT; hold++) {
        struct qt_result *best = fastest_in(results, hold);
        struct qt_result *own_default = default_in(harness, shape, n, results, hold);
        enter_if_it_wins(best, own_default);
        enter_if_it_wins(best, usual);
        enter_if_it_wins(own_default, usual);
        if (hold == QT_HOLD_PACKED && best) // the file's blocks may be read beside the pack
            enter_if_it_wins(fastest_in(results, QT_HOLD_NATIVE), own_default);
        for (struct qt_result *at = results->at; best && at < results->at + results->count; at++)
            at->kept |=
                qt_runs_in_ggml(&at->subject) && at->seconds > QT_MOST_LIKELY_GAIN * best->seconds;
    }
    struct qt_result *plain = timed(results, qt_handoff_of(operation, QT_HOLD_NATIVE));
    struct qt_result *other = timed(results, qt_handoff_of(operation, QT_HOLD_HOST));
    const bool used_blas = other && !strcmp(other->path, QT_BLAS_PATH);
    for (struct qt_result *at = results->at; used_blas && at < results->at + results->count; at++)
        if (at->subject.candidate->precise && at->seconds) {
            const bool is_default = at->subject.candidate->features;
            enter_if_it_wins(is_default ? other : at, is_default ? at : other);
        }
    // A path that stands for the host's plain one gets its time from that.
    if (plain && other && other->as_plain)
        plain->kept = other->kept = plain->kept || other->kept;
}

enum qt_outcome qt_race_again(struct qt_harness *harness, const struct qt_races *races,
                              const struct qt_shape *shape, const struct qt_trial *trial,
                              struct qt_results *results, bool all, double allowance) {
    find_contenders(harness, shape, trial->n, qt_incumbent_hold(races, shape), results);
    struct qt_results second = {.patient = true};
    for (const struct qt_result *at = results->at; at < results->at + results->count; at++)
        if (at->seconds && (all || at->kept))
            qt_results_add(&second, at->subject)->kept = true;
    const enum qt_outcome outcome = qt_harness_measure(harness, trial, &second, allowance);
    for (const struct qt_result *at = second.at; at < second.at + second.count; at++) {
        struct qt_result *first = qt_results_find(results, at->subject);
        if (*at->failure)
            *first = *at;
        first->second_seconds = at->quiet ? at->seconds : 0;
    }
    if (qt_disturbed_share(&second) > qt_disturbed_share(results)) {
        results->samples = second.samples;
        results->disturbed_samples = second.disturbed_samples;
    }
    free(second.at);
    return outcome;
}
