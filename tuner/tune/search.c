// A value takes the default's place only if it wins twice, in quiet races: over all probes by more
// than the noise and by LEAST_GAIN, while it loses on none of them.
#include "tuner/tune/search.h"

#include <math.h>
#include <stdlib.h>

static const double LEAST_GAIN = 0.02;

struct contest {
    const struct qt_searching *searching;
    struct qt_search search;
    int parameter;
    struct qt_search_result *result;
    double gains[QT_MAX_VALUES]; // of the search's values; 0 for one that has not won
};

static const struct qt_candidate *variant_for(const struct contest *c, int probe) {
    const struct qt_operation *operation = c->searching->operation;
    const struct qt_shape *shape = &c->search.probes[probe];
    const uint32_t allowed = c->searching->site.allowed;
    const enum qt_hold hold =
        qt_has_weights(operation) ? operation->default_hold(shape, allowed) : QT_HOLD_NATIVE;
    return operation->default_variant(shape, hold, c->search.n, allowed, false);
}

// The default comes first.
static struct qt_results entrants_of(const struct contest *c, int probe) {
    struct qt_results results = {.patient = true};
    struct qt_subject subject = {.candidate = variant_for(c, probe),
                                 .parameters = c->result->parameters};
    qt_results_add(&results, subject)->kept = true;
    for (const int *value = c->search.values; *value; value++) {
        subject.parameters.values[c->parameter] = *value;
        qt_results_add(&results, subject)->kept = true;
    }
    return results;
}

static bool is_quiet(const struct qt_results *results) {
    bool quiet = qt_disturbed_share(results) <= QT_BUSY_SHARE;
    for (int i = 0; i < results->count; i++)
        quiet &= results->at[i].quiet && results->at[i].seconds > 0;
    return quiet;
}

static double error_of(const struct qt_result *result) {
    return qt_standard_error(result->spread, result->samples);
}

static enum qt_outcome hold_races(struct contest *c) {
    double ratios[QT_MAX_VALUES] = {0}, noises[QT_MAX_VALUES] = {0};
    bool loses[QT_MAX_VALUES] = {false};
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    for (int probe = 0; probe < QT_PROBES && outcome == QT_OUTCOME_DONE && c->result->is_quiet;
         probe++) {
        struct qt_results results = entrants_of(c, probe);
        outcome = c->searching->race(c->searching->context, &c->search.probes[probe], c->search.n,
                                     &results);
        c->result->is_quiet = outcome == QT_OUTCOME_DONE && is_quiet(&results);
        for (int i = 0; c->result->is_quiet && i + 1 < results.count; i++) {
            const struct qt_result *usual = results.at, *other = &results.at[i + 1];
            const double ratio = usual->seconds / other->seconds;
            const double noise = qt_noise_between(error_of(usual), error_of(other));
            loses[i] |= ratio < 1 - noise;
            ratios[i] += ratio / QT_PROBES;
            noises[i] += noise / QT_PROBES;
        }
        free(results.at);
    }
    for (int i = 0; i < QT_MAX_VALUES; i++) {
        const bool wins =
            c->result->is_quiet && !loses[i] && ratios[i] - 1 > fmax(noises[i], LEAST_GAIN);
        c->gains[i] = wins ? ratios[i] - 1 : 0;
    }
    return outcome;
}

static enum qt_outcome search_one(struct contest *c) {
    // What suits a portable variant says nothing about the ones that run without QTUNE_ISA.
    const struct qt_candidate *variant = variant_for(c, 0);
    if (!c->search.values[0] || !variant || !variant->features)
        return QT_OUTCOME_DONE;
    enum qt_outcome outcome = hold_races(c);
    int best = 0;
    for (int i = 1; i < QT_MAX_VALUES; i++)
        if (c->gains[i] > c->gains[best])
            best = i;
    const double first_gain = c->gains[best];
    if (!first_gain)
        return outcome;
    c->search.values[0] = c->search.values[best];
    c->search.values[1] = 0;
    outcome = hold_races(c);
    if (c->gains[0]) {
        c->result->parameters.values[c->parameter] = c->search.values[0];
        c->result->gains[c->parameter] = fmin(first_gain, c->gains[0]);
    }
    return outcome;
}

enum qt_outcome qt_search_parameters(const struct qt_searching *searching,
                                     struct qt_search_result *result) {
    *result = (struct qt_search_result){.is_quiet = true};
    const struct qt_parameter *parameters = searching->operation->parameters;
    enum qt_outcome outcome = QT_OUTCOME_DONE;
    for (int i = 0; parameters[i].name && result->is_quiet; i++)
        outcome =
            search_one(&(struct contest){.searching = searching,
                                         .search = parameters[i].plan_search(&searching->site),
                                         .parameter = i,
                                         .result = result});
    return outcome;
}
