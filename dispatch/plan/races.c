#include "dispatch/plan/races.h"

#include <stdlib.h>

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
    races->at = NULL;
    races->failures = NULL;
    races->failure_count = 0;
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
    for (const struct qt_race *race = races->at; race <= best; race++) {
        races->status.rows += race->count;
        for (int i = 0; i < race->count; i++)
            races->status.stale_rows += race->times[i].stale;
    }
}
