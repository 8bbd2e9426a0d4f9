#include <math.h>

#include "tuner/show/report.h"

static json_t *known_seconds(double seconds) {
    return qt_json_number(seconds ? seconds : NAN);
}

static json_t *source_json(const struct qt_choice *choice) {
    const struct qt_race *race = choice->race;
    if (!race)
        return json_null();
    return qt_sizes_json(&race->shape,
                         json_pack("{s:I, s:i, s:b, s:b, s:b}", "n", (json_int_t)race->n, "threads",
                                   race->threads, "busy", race->busy, "implausible",
                                   race->implausible, "vetoed", choice->vetoed));
}

static json_t *ranges_json(const struct qt_ranges *ranges) {
    json_t *array = json_array();
    for (const struct qt_range *range = ranges->at; range < ranges->at + ranges->count; range++) {
        const struct qt_choice *choice = &range->choice;
        json_t *last_n = range->last_n == INT64_MAX ? json_null() : json_integer(range->last_n);
        json_array_append_new(
            array, json_pack("{s:I, s:o, s:s, s:s, s:b, s:o, s:o, s:s?, s:o, s:o, s:o}", "first_n",
                             (json_int_t)range->first_n, "last_n", last_n, "variant",
                             choice->candidate->name, "basis", qt_basis_name(choice->basis),
                             "stale", choice->stale, "source", source_json(choice), "seconds",
                             known_seconds(choice->seconds), "runner_up",
                             choice->runner_up ? choice->runner_up->name : NULL, "margin",
                             qt_json_number(qt_margin(choice)), "noise",
                             qt_json_number(choice->runner_up ? choice->noise : NAN), "gain",
                             qt_json_number(qt_gain(choice))));
    }
    return array;
}

static json_t *entry_json(const struct qt_entry *entry) {
    const struct qt_plan *plan = entry->plan;
    json_t *seconds = json_object();
    for (enum qt_hold hold = 0; hold < QT_HOLD_COUNT; hold++)
        json_object_set_new(seconds, qt_hold_name(hold), known_seconds(plan->seconds[hold]));
    const struct qt_planned *planned = entry->planned;
    return qt_shape_json(
        &plan->shape,
        json_pack("{s:i, s:s, s:s, s:b, s:o, s:I, s:I, s:I, s:b, s:o, s:o, s:o, s:o}", "threads",
                  entry->threads, "hold", qt_hold_name(plan->hold), "basis",
                  qt_basis_name(plan->basis), "doubtful", plan->doubtful, "workload_seconds",
                  seconds, "matrices", (json_int_t)planned->slices, "packed_matrices",
                  (json_int_t)planned->packed_slices, "pack_bytes", (json_int_t)planned->pack_bytes,
                  "reads_original", plan->reads_original, "ranges", ranges_json(&entry->ranges),
                  "ranges_without_pack", ranges_json(&entry->refused), "ranges_for_blas",
                  ranges_json(&entry->for_blas), "ranges_for_blas_without_pack",
                  ranges_json(&entry->refused_for_blas)));
}

void qt_show_json(const struct qt_report *report) {
    const struct qt_harness *harness = report->harness;
    const struct qt_races_status *status = &report->races->status;
    json_t *database = json_pack(
        "{s:o, s:i, s:i, s:O}", "path", qt_json_text(*status->path ? status->path : NULL), "rows",
        status->rows, "stale_rows", status->stale_rows, "other_machines", report->other_machines);
    json_t *all = json_pack("{s:{s:s, s:s}, s:o, s:o, s:s, s:I, s:[], s:[]}", "machine", "key",
                            harness->machine.key, "name", harness->machine.name, "database",
                            database, "host", qt_peer_json(harness, harness->host), "workload",
                            qt_workload_name(harness->settings.workload), "pack_budget_bytes",
                            (json_int_t)harness->settings.pack_bytes, "failed", "plans");
    const struct qt_plans *plans = &report->plans;
    json_object_set_new(all, "pack_file",
                        qt_json_text(*plans->pack_file ? plans->pack_file : NULL));
    if (report->model)
        json_object_update_new(
            all, json_pack("{s:I, s:I}", "resident_bytes", (json_int_t)plans->resident_bytes,
                           "stock_resident_bytes", (json_int_t)plans->stock_bytes));
    json_t *verdicts = json_array();
    for (int i = 0; i < report->verdicts.count; i++)
        json_array_append_new(verdicts, qt_verdict_json(&report->verdicts.at[i], report->races));
    json_object_set_new(all, "verdicts", verdicts);
    for (int i = 0; i < report->races->failure_count; i++) {
        const struct qt_failure *failure = &report->races->failures[i];
        json_array_append_new(qt_json_list(all, failure->operation, "failed"),
                              json_pack("{s:s, s:s, s:b, s:o}", "format",
                                        failure->operation->format_name(failure->format), "variant",
                                        failure->candidate->name, "stale", failure->stale, "cause",
                                        qt_json_text(failure->cause)));
    }
    for (const struct qt_entry *at = report->entries; at < report->entries + report->entry_count;
         at++)
        json_array_append_new(qt_json_list(all, at->plan->shape.operation, "plans"),
                              entry_json(at));
    qt_print_json(all);
}
