#include <math.h>

#include "tuner/show/report.h"

static json_t *known_seconds(double seconds) {
    return qt_json_number(seconds ? seconds : NAN);
}

static json_t *source_json(const struct qt_choice *choice) {
    if (!choice->seconds)
        return json_null();
    return json_pack("{s:I, s:I, s:b, s:I, s:i}", "m", (json_int_t)choice->source.m, "k",
                     (json_int_t)choice->source.k, "experts", choice->source.experts, "n",
                     (json_int_t)choice->source_n, "threads", choice->source_threads);
}

static json_t *ranges_json(const struct qt_ranges *ranges) {
    json_t *array = json_array();
    for (const struct qt_range *range = ranges->at; range < ranges->at + ranges->count; range++) {
        const struct qt_choice *choice = &range->choice;
        json_t *last_n = range->last_n == INT64_MAX ? json_null() : json_integer(range->last_n);
        json_array_append_new(
            array,
            json_pack("{s:I, s:o, s:s, s:s, s:b, s:o, s:o, s:s?, s:o, s:o, s:o}", "first_n",
                      (json_int_t)range->first_n, "last_n", last_n, "variant", choice->name,
                      "basis", qt_basis_name(choice->basis), "stale", choice->stale, "source",
                      source_json(choice), "seconds", known_seconds(choice->seconds), "runner_up",
                      choice->runner_up, "margin", qt_json_number(qt_margin(choice)), "noise",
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
    json_t *object = qt_describe_group(entry->group, json_object());
    json_t *rest = json_pack(
        "{s:i, s:s, s:s, s:o, s:I, s:I, s:I, s:b, s:o, s:o}", "threads", entry->threads, "hold",
        qt_hold_name(plan->hold), "basis", qt_basis_name(plan->basis), "workload_seconds", seconds,
        "matrices", (json_int_t)entry->matrices, "packed_matrices",
        (json_int_t)entry->packed_matrices, "pack_bytes", (json_int_t)qt_entry_pack_bytes(entry),
        "reads_original", plan->reads_original, "ranges", ranges_json(&entry->ranges),
        "ranges_without_pack", ranges_json(&entry->refused));
    json_object_update(object, qt_need(rest));
    json_decref(rest);
    return object;
}

void qt_show_json(const struct qt_report *report) {
    const struct qt_lab *lab = report->lab;
    const struct qt_planner_status *status = qt_planner_status(report->planner);
    const int host = qt_lab_host(lab);
    json_t *plans = json_array(), *failed = json_array();
    for (int i = 0; i < report->entry_count; i++)
        json_array_append_new(plans, entry_json(&report->entries[i]));
    for (int i = 0; i < report->failure_count; i++) {
        const struct qt_timing *timing = report->failures[i].timing;
        json_array_append_new(failed, json_pack("{s:s, s:s, s:b, s:o}", "format",
                                                qt_formats[timing->shape.format].name, "variant",
                                                timing->name, "stale", timing->stale, "cause",
                                                qt_json_text(report->failures[i].cause)));
    }
    json_t *database = json_pack(
        "{s:o, s:i, s:i, s:O}", "path", qt_json_text(*status->path ? status->path : NULL), "rows",
        status->rows, "stale_rows", status->stale_rows, "other_machines", report->other_machines);
    qt_print_json(json_pack("{s:{s:s, s:s}, s:o, s:o, s:s, s:I, s:o, s:o}", "machine", "key",
                            lab->machine.key, "name", lab->machine.name, "database", database,
                            "host", host < 0 ? json_null() : qt_host_json(&lab->hosts[host]),
                            "workload", qt_workload_name(lab->settings.workload),
                            "pack_budget_bytes", (json_int_t)lab->settings.pack_bytes, "failed",
                            failed, "plans", plans));
}
