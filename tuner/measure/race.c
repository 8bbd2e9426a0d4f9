#include "tuner/measure/race.h"

#include <math.h>
#include <stdlib.h>

static const double OUTLIER = 1.15;        // times the fastest sample
static const double SETTLED_ERROR = 0.006; // the median's standard error, as a share
static const double LONG_SAMPLE = 0.1;     // seconds: long enough to average interference out
static const double FEW = 3, ENOUGH = 7;   // undisturbed samples

// With this much evidence, an entrant that is this many times slower cannot catch up.
static const struct {
    double evidence, ratio;
} hopeless[] = {{0.3, 20}, {1, 4}, {2, 1.6}, {3, 1.3}, {5, 1.15}, {8, 1.07}};

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double qt_median(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static double fastest(const struct qt_entrant *entrant) {
    double seconds = INFINITY;
    for (int i = 0; i < entrant->count && !entrant->absent; i++)
        seconds = fmin(seconds, entrant->samples[i].seconds);
    return seconds;
}

struct qt_estimate qt_estimate_of(const struct qt_entrant *entrant) {
    const double limit = OUTLIER * fastest(entrant);
    double values[QT_MAX_SAMPLES];
    int count = 0;
    for (int i = 0; i < entrant->count && !entrant->absent; i++)
        if (entrant->samples[i].seconds <= limit)
            values[count++] = entrant->samples[i].seconds;
    if (!count)
        return (struct qt_estimate){0};
    const double median = qt_median(values, count);
    for (int i = 0; i < count; i++)
        values[i] = fabs(values[i] / median - 1);
    return (struct qt_estimate){median, qt_median(values, count), count};
}

// In undisturbed samples.
static double evidence(const struct qt_entrant *entrant) {
    double total = 0;
    for (int i = 0; i < entrant->count; i++) {
        const struct qt_sample *sample = &entrant->samples[i];
        total += (sample->disturbed ? 1.0 / 3 : 1) * (sample->cost > LONG_SAMPLE ? 2 : 1);
    }
    return total + 1e-9;
}

static double spent(const struct qt_entrant *entrant) {
    double total = 0;
    for (int i = 0; i < entrant->count; i++)
        total += entrant->samples[i].cost;
    return total;
}

static bool is_behind(const struct qt_entrant *entrant, double best) {
    for (size_t i = 0; i < sizeof hopeless / sizeof *hopeless; i++)
        if (evidence(entrant) >= hopeless[i].evidence &&
            fastest(entrant) > hopeless[i].ratio * best)
            return true;
    return false;
}

static bool is_settled(const struct qt_entrant *entrant) {
    const struct qt_estimate estimate = qt_estimate_of(entrant);
    // 1.86 turns a median absolute deviation into the standard error of a median.
    return evidence(entrant) >= ENOUGH && estimate.samples >= ENOUGH &&
           1.86 * estimate.spread / sqrt(estimate.samples) <= SETTLED_ERROR;
}

enum standing { OUT, SETTLED, OPEN };

static enum standing standing_of(const struct qt_race *race, const struct qt_entrant *entrant) {
    if (entrant->absent || entrant->count == QT_MAX_SAMPLES)
        return OUT;
    if (!entrant->count)
        return OPEN;
    if (spent(entrant) * (entrant->count + 1) / entrant->count > race->allowance / 2)
        return OUT;
    double best = INFINITY, league_best = INFINITY;
    for (int i = 0; i < race->count; i++) {
        const struct qt_entrant *other = &race->entrants[i];
        best = fmin(best, fastest(other));
        if (other->league == entrant->league)
            league_best = fmin(league_best, fastest(other));
    }
    if (!entrant->kept && is_behind(entrant, league_best))
        return OUT;
    if (!entrant->kept && evidence(entrant) >= FEW && is_behind(entrant, best))
        return OUT;
    return is_settled(entrant) ? SETTLED : OPEN;
}

// Settled entrants go on while any is open, so that all see the same changes in the machine.
static bool needs_round(const struct qt_race *race, double deadline) {
    const bool in_time = race->now(race->context) < deadline;
    for (int i = 0; i < race->count; i++) {
        const struct qt_entrant *entrant = &race->entrants[i];
        if (standing_of(race, entrant) == OPEN && (in_time || !entrant->count))
            return true;
    }
    return false;
}

bool qt_run_race(const struct qt_race *race) {
    const double deadline = race->now(race->context) + race->allowance;
    for (int round = 0; needs_round(race, deadline); round++) {
        for (int turn = 0; turn < race->count; turn++) {
            // The order turns, lest an entrant always meet the same periodic interference.
            const int index = (turn + round) % race->count;
            struct qt_entrant *entrant = &race->entrants[index];
            if (standing_of(race, entrant) == OUT)
                continue;
            const enum qt_turn result =
                race->sample(race->context, index, &entrant->samples[entrant->count]);
            if (result == QT_TURN_ABORTED)
                return false;
            entrant->absent = result == QT_TURN_FAILED;
            entrant->count += !entrant->absent;
        }
    }
    return true;
}
