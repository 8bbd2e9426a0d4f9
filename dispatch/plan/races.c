#include "dispatch/plan/races.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The standard error of a median is about twice the median absolute deviation over the root of
// the samples. Fewer than three samples have no deviation to speak of.
#define ERROR_PER_SPREAD 2.0
#define ERROR_OF_FEW_SAMPLES 0.05

// How many times a time may differ from its second, and exceed what the races beside it allow.
enum { MOST_BETWEEN_RACES = 2, MOST_OVER_NEIGHBOURS = 4 };

double qt_standard_error(double spread, int samples) {
    const double deviation = ERROR_PER_SPREAD * spread / sqrt(QT_MAX(samples, 1));
    return samples < 3 ? fmax(deviation, ERROR_OF_FEW_SAMPLES) : deviation;
}

struct qt_label qt_veto_subject(const struct qt_shape *shape) {
    struct qt_label subject;
    snprintf(subject.text, sizeof subject.text, "%.15s %.79s", shape->operation->name,
             qt_shape_label(shape).text);
    return subject;
}

int64_t qt_vetoed_until(const struct qt_races *races, const struct qt_shape *shape) {
    if (!races->veto_count)
        return 0;
    const struct qt_label subject = qt_veto_subject(shape);
    for (int i = 0; i < races->veto_count; i++)
        if (!strcmp(races->vetoes[i].subject.text, subject.text))
            return races->vetoes[i].until;
    return 0;
}

void qt_races_init(struct qt_races *races, const struct qt_settings *settings,
                   const struct qt_plan_host *host) {
    *races = (struct qt_races){.settings = *settings, .host = *host, .threads = 1};
    qt_fail(&races->status.message, "using built-in defaults");
}

void qt_races_clear(struct qt_races *races) {
    while (races->count)
        free(races->at[--races->count].times);
    free(races->at);
    free(races->failures);
    free(races->vetoes);
    races->at = NULL;
    races->failures = NULL;
    races->vetoes = NULL;
    races->failure_count = races->veto_count = races->found.count = 0;
}

struct qt_failure *qt_failure_of(const struct qt_races *races, const struct qt_candidate *candidate,
                                 int format) {
    for (int i = 0; i < races->failure_count; i++)
        if (races->failures[i].candidate == candidate && races->failures[i].format == format)
            return &races->failures[i];
    return NULL;
}

bool qt_races_allow(const struct qt_races *races, const struct qt_candidate *candidate,
                    const struct qt_shape *shape) {
    const struct qt_plan_host *host = &races->host;
    if (candidate->is_handoff &&
        (!host->present || host->lacks[qt_operation_index(shape->operation)][shape->format]))
        return false;
    return qt_applies(candidate, shape->format, races->settings.allowed) &&
           !qt_failure_of(races, candidate, shape->format);
}

const struct qt_race *qt_races_of(const struct qt_races *races, const struct qt_shape *shape,
                                  int *count) {
    int first = 0;
    for (int end = races->count; first < end;) {
        const int middle = first + (end - first) / 2;
        if (qt_compare_shapes(&races->at[middle].shape, shape) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    *count = 0;
    while (first + *count < races->count &&
           !qt_compare_shapes(&races->at[first + *count].shape, shape))
        ++*count;
    return *count ? &races->at[first] : NULL;
}

const struct qt_time *qt_time_of(const struct qt_race *race, const struct qt_candidate *candidate) {
    for (int i = 0; i < race->count; i++)
        if (race->times[i].candidate == candidate && !race->times[i].failed)
            return &race->times[i];
    return NULL;
}

// A stale failure bars a candidate only until its present code has been seen to work.
static void lift_stale_failures(struct qt_races *races) {
    for (const struct qt_race *race = races->at; race < races->at + races->count; race++)
        for (const struct qt_time *time = race->times; time < race->times + race->count; time++) {
            struct qt_failure *failure = qt_failure_of(races, time->candidate, race->shape.format);
            if (failure && failure->stale && !time->failed && !time->stale)
                *failure = races->failures[--races->failure_count];
        }
}

static void cover(struct qt_coverage *coverage, const struct qt_candidate *variant) {
    coverage->holds |= 1u << variant->hold;
    coverage->features |= variant->features;
}

static void find_usable_times(struct qt_races *races, struct qt_race *race) {
    for (struct qt_time *time = race->times; time < race->times + race->count; time++) {
        const struct qt_candidate *candidate = time->candidate;
        races->status.failed_rows +=
            time->failed && qt_failure_of(races, candidate, race->shape.format);
        time->usable = !time->failed && qt_races_allow(races, candidate, &race->shape);
        if (!time->usable || candidate->is_handoff)
            continue;
        cover(&race->all, candidate);
        if (qt_settings_force(&races->settings, candidate))
            cover(&race->forced, candidate);
    }
}

static int by_case(const void *left, const void *right) {
    const struct qt_race *a = left, *b = right;
    const int order = qt_compare_shapes(&a->shape, &b->shape);
    if (order || a->threads != b->threads)
        return order ? order : a->threads - b->threads;
    return (a->n > b->n) - (a->n < b->n);
}

// What makes one race of a case better evidence than another, the weightiest first.
enum { FEATURES, FRESH_VARIANTS, VARIANTS, FRESH_HANDOFFS, HANDOFFS, QUIET, DATE, MERITS };

static void find_merits(const struct qt_race *race, int64_t merits[MERITS]) {
    merits[FEATURES] = __builtin_popcount(race->all.features);
    for (const struct qt_time *time = race->times; time < race->times + race->count; time++) {
        const bool is_handoff = time->candidate->is_handoff;
        merits[is_handoff ? HANDOFFS : VARIANTS] += time->usable;
        merits[is_handoff ? FRESH_HANDOFFS : FRESH_VARIANTS] += time->usable && !time->stale;
    }
    merits[QUIET] = !race->busy;
    merits[DATE] = race->measured_at;
}

static bool is_better(const struct qt_race *race, const struct qt_race *other) {
    int64_t own[MERITS] = {0}, others[MERITS] = {0};
    find_merits(race, own);
    find_merits(other, others);
    for (int i = 0; i < MERITS; i++)
        if (own[i] != others[i])
            return own[i] > others[i];
    return false;
}

// A run takes no longer than one of more tokens, nor than several runs of fewer tokens. This is the
// most that the race `other` allows on those grounds, or 0 if it has nothing to say.
static double allowed_by(const struct qt_race *other, const struct qt_race *race,
                         const struct qt_time *time) {
    const struct qt_time *same =
        other->threads == race->threads && !qt_compare_shapes(&other->shape, &race->shape)
            ? qt_time_of(other, time->candidate)
            : NULL;
    return same ? same->seconds * fmax(1, (double)race->n / (double)other->n) : 0;
}

static bool is_implausible(const struct qt_races *races, const struct qt_race *race,
                           const struct qt_time *time) {
    if (time->second_seconds)
        return fmax(time->seconds, time->second_seconds) >
               MOST_BETWEEN_RACES * fmin(time->seconds, time->second_seconds);
    for (int i = 0; time->candidate->is_handoff && i < race->count; i++)
        if (!race->times[i].failed && time->seconds > QT_MOST_LIKELY_GAIN * race->times[i].seconds)
            return true;
    const double allowed =
        fmax(race > races->at ? allowed_by(race - 1, race, time) : 0,
             race + 1 < races->at + races->count ? allowed_by(race + 1, race, time) : 0);
    return allowed && time->seconds > MOST_OVER_NEIGHBOURS * allowed;
}

void qt_races_keep_best(struct qt_races *races) {
    if (!races->count)
        return;
    lift_stale_failures(races);
    for (int i = 0; i < races->count; i++)
        find_usable_times(races, &races->at[i]);
    qsort(races->at, races->count, sizeof *races->at, by_case);
    struct qt_race *best = races->at;
    for (struct qt_race *race = best + 1; race < races->at + races->count; race++) {
        if (by_case(best, race) != 0) {
            *++best = *race;
        } else if (is_better(race, best)) {
            free(best->times);
            *best = *race;
        } else {
            free(race->times);
        }
    }
    races->count = (int)(best + 1 - races->at);
    for (struct qt_race *race = races->at; race <= best; race++) {
        race->vetoed = race->measured_at <= qt_vetoed_until(races, &race->shape);
        races->status.rows += race->count;
        for (const struct qt_time *time = race->times; time < race->times + race->count; time++) {
            races->status.stale_rows += time->stale;
            race->implausible |= !time->failed && is_implausible(races, race, time);
        }
    }
}
