#include "tuner/show/report.h"

#include <math.h>
#include <stdlib.h>

enum { LARGEST_TUNED_N = 512 }; // past it, only a change of variant starts a range

void qt_find_ranges(const struct qt_plan *plan, bool has_pack, int threads,
                    struct qt_ranges *ranges) {
    struct qt_range *range = NULL;
    ranges->count = 0;
    for (int64_t n = 1;; n = range->last_n + 1) {
        const struct qt_choice choice = qt_plan_explain(plan, has_pack, n, threads);
        const bool same =
            range && choice.variant == range->choice.variant && choice.basis == range->choice.basis;
        if (!same && ranges->count < QT_MAX_RANGES) {
            range = &ranges->at[ranges->count++];
            *range = (struct qt_range){.first_n = n, .choice = choice};
        } else if (same && choice.source_n == n && range->choice.source_n != 1) {
            range->choice = choice;
        }
        range->last_n = n < LARGEST_TUNED_N ? n : choice.last_n;
        if (range->last_n == INT64_MAX)
            return;
    }
}

static int by_falling_reward(const void *a, const void *b) {
    const struct qt_entry *first = *(struct qt_entry *const *)a;
    const struct qt_entry *second = *(struct qt_entry *const *)b;
    if (first->plan->reward != second->plan->reward)
        return first->plan->reward > second->plan->reward ? -1 : 1;
    return first < second ? -1 : 1;
}

void qt_spend_budget(struct qt_entry *entries, int count, int64_t budget) {
    struct qt_entry **order = qt_need(calloc(count + 1, sizeof(struct qt_entry *)));
    for (int i = 0; i < count; i++)
        order[i] = &entries[i];
    qsort(order, count, sizeof(struct qt_entry *), by_falling_reward);
    for (int i = 0; i < count; i++) {
        struct qt_entry *entry = order[i];
        const int64_t bytes = (int64_t)entry->plan->pack_bytes;
        const int64_t per_tensor = QT_MAX(1, entry->matrices / QT_MAX(1, entry->group->tensors));
        entry->packed_matrices =
            bytes ? QT_MIN(entry->matrices, budget / bytes / per_tensor * per_tensor) : 0;
        budget -= entry->packed_matrices * bytes;
    }
    free(order);
}

double qt_entry_pack_bytes(const struct qt_entry *entry) {
    return (double)entry->plan->pack_bytes * (double)entry->packed_matrices;
}

static double ratio(double seconds, double other_seconds) {
    return seconds && other_seconds ? seconds / other_seconds : NAN;
}

double qt_margin(const struct qt_choice *choice) {
    return ratio(choice->runner_up_seconds, choice->seconds) - 1;
}

double qt_gain(const struct qt_choice *choice) {
    return ratio(choice->host_seconds, choice->seconds);
}

double qt_workload_gain(const struct qt_plan *plan) {
    return ratio(plan->seconds[QT_HOLD_HOST], plan->seconds[plan->hold]);
}

enum qt_hold qt_rival_hold(const struct qt_plan *plan) {
    enum qt_hold rival = plan->hold;
    for (enum qt_hold hold = 0; hold < QT_HOLD_HOST && plan->seconds[plan->hold]; hold++)
        if (hold != plan->hold && plan->seconds[hold] &&
            (rival == plan->hold || plan->seconds[hold] < plan->seconds[rival]))
            rival = hold;
    return rival;
}

void qt_find_failures(struct qt_report *report) {
    int count;
    const struct qt_timing *timings = qt_planner_timings(report->planner, &count);
    for (int i = 0; i < count; i++) {
        const struct qt_timing *timing = &timings[i];
        bool is_new = timing->failed;
        for (int j = 0; is_new && j < report->failure_count; j++) {
            const struct qt_timing **listed = &report->failures[j].timing;
            is_new =
                (*listed)->name != timing->name || (*listed)->shape.format != timing->shape.format;
            if (!is_new && (*listed)->stale)
                *listed = timing;
        }
        if (!is_new)
            continue;
        report->failures = qt_need(
            reallocarray(report->failures, report->failure_count + 1, sizeof *report->failures));
        report->failures[report->failure_count++] = (struct qt_reported_failure){.timing = timing};
    }
}
