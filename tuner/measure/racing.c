#include "tuner/measure/racing.h"

#include <math.h>
#include <stdlib.h>

static const double OUTLIER = 1.15; // times the fastest sample
static const double DOUBTFUL_SPREAD = 0.1;
static const double SETTLED_ERROR = 0.006; // the median's standard error, as a share
static const double LONG_SAMPLE = 0.1;     // seconds: long enough to average interference out
static const double SHORT_SAMPLE = 0.02;
enum { FEW = 3, ENOUGH = 7 }; // undisturbed samples
enum { ENOUGH_PAIRS = 5, SAMPLES_OF_A_LIMIT = 5, HOPELESSLY_DISTURBED = 10 };

#define LEAST_EVIDENCE 0.6 // two disturbed samples: one may have met a stall of any length

// With this much evidence, an entrant that is this many times slower cannot catch up.
static const struct {
    double evidence, ratio;
} hopeless[] = {{LEAST_EVIDENCE, 20}, {1, 4}, {2, 1.6}, {3, 1.3}, {5, 1.15}, {8, 1.07}};

static int ascending(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double qt_median(double *values, int count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static struct qt_estimate summarize(double *values, int count) {
    if (!count)
        return (struct qt_estimate){0};
    const double median = qt_median(values, count);
    for (int i = 0; i < count; i++)
        values[i] = fabs(values[i] / median - 1);
    return (struct qt_estimate){median, qt_median(values, count), .samples = count};
}

static bool has_enough_undisturbed(const struct qt_entrant *entrant) {
    int count = 0;
    for (int i = 0; i < entrant->count; i++)
        count += !entrant->samples[i].disturbed;
    return count >= 2;
}

static double fastest(const struct qt_entrant *entrant) {
    const bool choosy = has_enough_undisturbed(entrant);
    double seconds = INFINITY;
    for (int i = 0; i < entrant->count && !entrant->absent; i++)
        if (!(choosy && entrant->samples[i].disturbed))
            seconds = fmin(seconds, entrant->samples[i].seconds);
    return seconds;
}

// Interference only ever adds time, so samples far above the fastest are left out.
static struct qt_estimate by_itself(const struct qt_entrant *entrant) {
    const double limit = OUTLIER * fastest(entrant);
    const bool choosy = has_enough_undisturbed(entrant);
    double values[QT_MAX_SAMPLES];
    int count = 0;
    for (int i = 0; i < entrant->count && !entrant->absent; i++)
        if (entrant->samples[i].seconds <= limit && !(choosy && entrant->samples[i].disturbed))
            values[count++] = entrant->samples[i].seconds;
    struct qt_estimate estimate = summarize(values, count);
    // A few lucky samples agree with each other, and say little about the truth.
    if (count && 2 * count < entrant->count && (!choosy || count < 2))
        estimate.spread = fmax(estimate.spread, DOUBTFUL_SPREAD);
    if (entrant->aside && count)
        estimate.seconds = fastest(entrant);
    return estimate;
}

// Its time as a multiple of the leader's in the same round, which a change in the whole machine's
// speed leaves as it is.
static struct qt_estimate beside(const struct qt_entrant *entrant,
                                 const struct qt_entrant *leader) {
    double ratios[QT_MAX_SAMPLES];
    int count = 0;
    for (int i = 0; i < entrant->count && !entrant->absent; i++) {
        const struct qt_sample *own = &entrant->samples[i];
        for (const struct qt_sample *other = leader->samples;
             other < leader->samples + leader->count; other++)
            if (own->round == other->round && !own->disturbed && !other->disturbed)
                ratios[count++] = own->seconds / other->seconds;
    }
    return summarize(ratios, count);
}

// The entrant itself if none is faster.
static const struct qt_entrant *leader_of(const struct qt_racing *race,
                                          const struct qt_entrant *entrant, bool in_category) {
    const struct qt_entrant *leader = entrant;
    double best = fastest(entrant);
    for (int i = 0; i < race->count && !entrant->aside; i++) {
        const struct qt_entrant *other = &race->entrants[i];
        if (!other->aside && (!in_category || other->category == entrant->category) &&
            fastest(other) < best) {
            leader = other;
            best = fastest(other);
        }
    }
    return leader;
}

// A sample that the entrant brought along has no round, and does not count here.
static int count_samples(const struct qt_entrant *entrant, bool disturbed) {
    int count = 0;
    for (int i = 0; i < entrant->count; i++)
        count += entrant->samples[i].round && entrant->samples[i].disturbed == disturbed;
    return count;
}

static bool is_quiet(const struct qt_entrant *entrant) {
    return !entrant->absent &&
           count_samples(entrant, false) >= (count_samples(entrant, true) ? FEW : 1);
}

struct qt_estimate qt_estimate_of(const struct qt_racing *race, int index) {
    const struct qt_entrant *entrant = &race->entrants[index];
    const struct qt_entrant *leader = leader_of(race, entrant, false);
    struct qt_estimate estimate = beside(entrant, leader);
    if (leader == entrant || estimate.samples < ENOUGH_PAIRS)
        estimate = by_itself(entrant);
    else
        estimate.seconds *= by_itself(leader).seconds;
    estimate.quiet = is_quiet(entrant);
    return estimate;
}

static double weight_of(const struct qt_entrant *entrant, bool disturbed) {
    double total = 0;
    for (int i = 0; i < entrant->count; i++)
        if (entrant->samples[i].disturbed == disturbed)
            total += entrant->samples[i].cost > LONG_SAMPLE ? 2 : 1;
    return total;
}

// In undisturbed samples. Beside a leader that has such samples, disturbed ones prove little.
static double evidence(const struct qt_entrant *entrant, const struct qt_entrant *leader) {
    const double disturbed = weight_of(entrant, true) / 3, undisturbed = weight_of(entrant, false);
    return undisturbed || !weight_of(leader, false) ? undisturbed + disturbed : fmin(disturbed, 1);
}

static double spent(const struct qt_entrant *entrant) {
    double total = 0;
    for (int i = 0; i < entrant->count; i++)
        total += entrant->samples[i].cost;
    return total;
}

static bool is_behind(const struct qt_entrant *entrant, const struct qt_entrant *leader) {
    const struct qt_estimate paired = beside(entrant, leader);
    const double ratio =
        fmin(fastest(entrant) / fastest(leader), paired.samples ? paired.seconds : INFINITY);
    const double known = evidence(entrant, leader);
    for (size_t i = 0; i < sizeof hopeless / sizeof *hopeless; i++)
        if (known >= hopeless[i].evidence && ratio > hopeless[i].ratio)
            return true;
    return false;
}

static bool is_settled(const struct qt_racing *race, int index) {
    const struct qt_entrant *entrant = &race->entrants[index];
    const struct qt_estimate estimate = qt_estimate_of(race, index);
    // 1.86 turns a median absolute deviation into the standard error of a median.
    return evidence(entrant, entrant) >= ENOUGH && estimate.samples >= ENOUGH &&
           1.86 * estimate.spread / sqrt(estimate.samples) <= SETTLED_ERROR;
}

// Short samples fit between other processes' turns, sooner or later.
static bool awaits_quiet(const struct qt_entrant *entrant) {
    return entrant->patient && !is_quiet(entrant) &&
           spent(entrant) <= SHORT_SAMPLE * entrant->count &&
           (count_samples(entrant, false) || entrant->count < HOPELESSLY_DISTURBED);
}

// Such an entrant is sampled even when the time is up.
static bool is_unknown(const struct qt_entrant *entrant) {
    return entrant->aside ? entrant->count < SAMPLES_OF_A_LIMIT
                          : evidence(entrant, entrant) < LEAST_EVIDENCE || awaits_quiet(entrant);
}

static bool is_out(const struct qt_racing *race, const struct qt_entrant *entrant) {
    if (entrant->absent || entrant->count == QT_MAX_SAMPLES)
        return true;
    if (!entrant->count || (entrant->aside && is_unknown(entrant)) || awaits_quiet(entrant))
        return false;
    if (spent(entrant) * (entrant->count + 1) / entrant->count > race->allowance / 2)
        return true;
    return !entrant->kept && (is_behind(entrant, leader_of(race, entrant, true)) ||
                              (evidence(entrant, entrant) >= FEW &&
                               is_behind(entrant, leader_of(race, entrant, false))));
}

// Settled entrants go on while any is not, so that all see the same changes in the machine.
static bool needs_round(const struct qt_racing *race, bool in_time) {
    for (int i = 0; i < race->count; i++) {
        const struct qt_entrant *entrant = &race->entrants[i];
        if ((in_time || is_unknown(entrant)) && !is_out(race, entrant) && !is_settled(race, i))
            return true;
    }
    return false;
}

bool qt_run_race(const struct qt_racing *race) {
    const double deadline = race->now(race->context) + race->allowance;
    for (int round = 1;; round++) {
        const bool in_time = race->now(race->context) < deadline;
        if (!needs_round(race, in_time))
            return true;
        for (int turn = 0; turn < race->count; turn++) {
            // The order turns, lest an entrant always meet the same periodic interference.
            const int index = (turn + round - 1) % race->count;
            struct qt_entrant *entrant = &race->entrants[index];
            if (!(in_time || is_unknown(entrant)) || is_out(race, entrant))
                continue;
            struct qt_sample *sample = &entrant->samples[entrant->count];
            const enum qt_turn result = race->sample(race->context, index, sample);
            if (result == QT_TURN_ABORTED)
                return false;
            sample->round = round;
            entrant->absent = result == QT_TURN_FAILED;
            entrant->count += !entrant->absent;
        }
    }
}
