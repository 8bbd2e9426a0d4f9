#include "tuner/show/report.h"

#include <math.h>
#include <stdlib.h>

// What runs in place of BLAS, as a choice of its own. Its runner-up is the usual candidate.
static struct qt_choice for_blas(const struct qt_plan *plan, const struct qt_choice *usual,
                                 bool left) {
    struct qt_choice choice = *usual;
    choice.candidate = left ? qt_handoff_of(plan->shape.operation, QT_HOLD_HOST) : usual->stand_in;
    if (choice.candidate == usual->candidate)
        return choice;
    choice.seconds = left ? usual->host_seconds : usual->stand_in_seconds;
    choice.runner_up = usual->candidate;
    choice.runner_up_seconds = usual->seconds;
    return choice.seconds ? choice : (struct qt_choice){.candidate = choice.candidate};
}

static struct qt_ranges find_ranges(struct qt_report *report, const struct qt_plan *plan,
                                    bool has_pack, bool blas, int threads) {
    struct qt_ranges ranges = {0};
    struct qt_range *range = NULL;
    for (int64_t n = blas ? QT_LEAST_BLAS_BATCH : 1, last_n;; n = last_n + 1) {
        const struct qt_choice usual = qt_plan_explain(plan, has_pack, n, threads, &last_n);
        struct qt_choice choice = usual;
        if (blas) { // the hook leaves a node to BLAS before it knows which weights get a pack
            int64_t last_left;
            const bool left = qt_plan_explain(plan, true, n, threads, &last_left).leaves_to_blas;
            choice = for_blas(plan, &usual, left);
            last_n = QT_MIN(last_n, last_left);
        }
        if (!range || choice.candidate != range->choice.candidate ||
            choice.basis != range->choice.basis) {
            ranges.at = qt_need(reallocarray(ranges.at, ranges.count + 1, sizeof *range));
            range = &ranges.at[ranges.count++];
            *range = (struct qt_range){.first_n = n, .choice = choice};
        } else if (choice.race && choice.race->n >= n && choice.race->n <= last_n &&
                   !(range->choice.race && range->choice.race->n == 1)) {
            range->choice = choice;
        }
        if (!json_object_get(report->dispatched, choice.candidate->name))
            json_object_set_new(report->dispatched, choice.candidate->name,
                                json_integer((json_int_t)json_object_size(report->dispatched)));
        range->last_n = last_n;
        if (last_n == INT64_MAX)
            return ranges;
    }
}

void qt_add_entries(struct qt_report *report, int threads) {
    const struct qt_plans *plans = &report->plans;
    report->entries = qt_need(reallocarray(report->entries, report->entry_count + plans->count + 1,
                                           sizeof *report->entries));
    for (const struct qt_planned *at = plans->at; at < plans->at + plans->count; at++) {
        struct qt_entry *entry = &report->entries[report->entry_count++];
        *entry = (struct qt_entry){at, at->plan, threads,
                                   .ranges = find_ranges(report, at->plan, true, false, threads)};
        if (at->plan->pack_bytes && at->packed_slices < at->slices)
            entry->refused = find_ranges(report, at->plan, false, false, threads);
        if (!qt_host_has_blas(report->harness) || !qt_blas_takes(&at->plan->shape))
            continue;
        entry->for_blas = find_ranges(report, at->plan, true, true, threads);
        if (entry->refused.count)
            entry->refused_for_blas = find_ranges(report, at->plan, false, true, threads);
    }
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
    return plan->doubtful ? NAN : ratio(plan->seconds[QT_HOLD_HOST], plan->seconds[plan->hold]);
}

enum qt_hold qt_rival_hold(const struct qt_plan *plan) {
    enum qt_hold rival = plan->hold;
    for (enum qt_hold hold = 0; hold < QT_HOLD_HOST && plan->seconds[plan->hold]; hold++)
        if (hold != plan->hold && plan->seconds[hold] &&
            (rival == plan->hold || plan->seconds[hold] < plan->seconds[rival]))
            rival = hold;
    return rival;
}
