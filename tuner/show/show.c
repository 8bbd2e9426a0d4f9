// `qtune show`: what will be dispatched, and why.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "tuner/show/report.h"

enum { HTML };

static const struct qt_dimensions untuned_shape = {4096, 4096};

static bool add_limit(const struct qt_limit *row, void *context, struct qt_error *error) {
    (void)error;
    struct qt_report *report = context;
    static const char *const names[] = {QT_LIMIT_INT8, QT_LIMIT_READ};
    for (size_t i = 0; i < QT_COUNT(names); i++) {
        if (strcmp(row->name, names[i]) != 0)
            continue;
        report->limits =
            qt_need(reallocarray(report->limits, report->limit_count + 1, sizeof *row));
        report->limits[report->limit_count++] =
            (struct qt_limit){NULL, names[i], row->threads, row->value, row->measured_at};
    }
    return true;
}

static bool add_machine(const char *key, const char *name, const char *identity, void *context,
                        struct qt_error *error) {
    (void)name, (void)error;
    struct qt_report *report = context;
    if (strcmp(key, report->lab->machine.key) != 0)
        json_array_append_new(report->other_machines,
                              json_pack("{s:s, s:s}", "key", key, "identity", identity));
    return true;
}

static bool add_cause(const struct qt_measurement *row, void *context, struct qt_error *error) {
    (void)error;
    const struct qt_report *report = context;
    for (int i = 0; row->failure && i < report->failure_count; i++) {
        struct qt_reported_failure *failure = &report->failures[i];
        const struct qt_timing *timing = failure->timing;
        if (row->measured_at == timing->measured_at && !strcmp(row->variant, timing->name) &&
            !strcmp(row->format, qt_formats[timing->shape.format].name))
            snprintf(failure->cause, sizeof failure->cause, "%s", row->failure);
    }
    return true;
}

// What the file holds beside the planner's rows.
static bool read_the_rest(struct qt_report *report, struct qt_error *error) {
    const char *path = qt_planner_status(report->planner)->path;
    if (!*path)
        return true;
    qt_find_failures(report);
    const char *key = report->lab->machine.key;
    struct qt_db *db = qt_db_open(path, QT_DB_READ, error);
    const bool ok =
        db && qt_db_limits(db, key, add_limit, report, error) &&
        (!report->failure_count || qt_db_measurements(db, key, add_cause, report, error)) &&
        qt_db_machines(db, add_machine, report, error);
    qt_db_close(db);
    return ok;
}

// Replaces the groups with the shapes that were measured in their formats, if there are any.
// A format that was asked for by name stays even without.
static void take_measured_shapes(const struct qt_planner *planner, bool by_name,
                                 struct qt_targets *targets) {
    int count, found = 0;
    const struct qt_timing *timings = qt_planner_timings(planner, &count);
    struct qt_model_group *groups = NULL;
    for (int target = 0; target < targets->count; target++) {
        const struct qt_shape *last = NULL;
        for (int i = 0; i < count; i++) {
            const struct qt_shape *shape = &timings[i].shape;
            if (shape->format != targets->groups[target].format ||
                (last && last->m == shape->m && last->k == shape->k &&
                 last->experts == shape->experts))
                continue;
            groups = qt_need(reallocarray(groups, found + 1, sizeof *groups));
            groups[found++] = (struct qt_model_group){
                .format = shape->format, .m = shape->m, .k = shape->k, .experts = shape->experts};
            last = shape;
        }
        if (!last && by_name) {
            groups = qt_need(reallocarray(groups, found + 1, sizeof *groups));
            groups[found++] = targets->groups[target];
        }
    }
    if (!found)
        return;
    free(targets->groups);
    targets->groups = groups;
    targets->count = found;
}

static void add_entries(struct qt_report *report, const struct qt_targets *targets, int threads) {
    const int64_t budget = report->lab->settings.pack_bytes;
    struct qt_entry *entries = &report->entries[report->entry_count];
    report->entry_count += targets->count;
    for (int i = 0; i < targets->count; i++) {
        const struct qt_model_group *group = &targets->groups[i];
        const struct qt_shape shape = qt_shape_of(group);
        entries[i].group = group;
        entries[i].threads = threads;
        entries[i].plan = qt_need(qt_plan_new(report->planner, &shape, threads, budget));
        entries[i].matrices = report->model ? group->matrices : 1;
    }
    qt_spend_budget(entries, targets->count, report->model ? budget : INT64_MAX);
    for (struct qt_entry *entry = entries; entry < entries + targets->count; entry++) {
        qt_find_ranges(entry->plan, true, threads, &entry->ranges);
        if (entry->plan->pack_bytes && entry->packed_matrices < entry->matrices)
            qt_find_ranges(entry->plan, false, threads, &entry->refused);
    }
}

static int write_html(const struct qt_report *report, const char *path) {
    bool is_input = qt_same_file(path, qt_planner_status(report->planner)->path);
    for (int i = 0; report->model && i < report->model->file_count; i++)
        is_input |= qt_same_file(path, report->model->files[i].path);
    if (is_input)
        return qt_error("%s: the report would overwrite what it is made from", path);
    FILE *out = fopen(path, "we");
    if (!out)
        return qt_error("%s: %s", path, strerror(errno));
    qt_show_html(report, out);
    const bool failed = ferror(out);
    if (fclose(out) || failed)
        return qt_error("%s: %s", path, strerror(errno));
    qt_note("wrote %s", path);
    return QT_EXIT_DONE;
}

static int present(const struct qt_options *options, struct qt_report *report,
                   struct qt_targets *targets) {
    const struct qt_planner_status *status = qt_planner_status(report->planner);
    struct qt_error error = status->cause;
    if (status->fault || !read_the_rest(report, &error))
        return qt_error("%s", error.text);
    if (!targets->count)
        qt_note("nothing to show: %s", qt_targets_why_none(targets));
    if (!report->model && !options->shape_count)
        take_measured_shapes(report->planner, options->formats != 0, targets);

    const struct qt_numbers likeliest = {1, {report->lab->machine.thread_counts[0].threads}};
    const struct qt_numbers *threads = options->threads.count ? &options->threads : &likeliest;
    report->entries =
        qt_need(calloc((size_t)threads->count * targets->count + 1, sizeof *report->entries));
    for (int i = 0; i < threads->count; i++)
        add_entries(report, targets, threads->at[i]);

    if (options->own[HTML] && write_html(report, options->own[HTML]) != QT_EXIT_DONE)
        return QT_EXIT_FAILED;
    if (options->json)
        qt_show_json(report);
    else if (!options->own[HTML])
        qt_show_text(report);
    return QT_EXIT_DONE;
}

static int show_targets(const struct qt_options *options, struct qt_targets *targets) {
    struct qt_lab *lab = qt_lab_open(options);
    if (!lab)
        return QT_EXIT_FAILED;
    const struct qt_plan_host host = qt_lab_plan_host(lab);
    struct qt_planner *planner = qt_need(qt_planner_load(&lab->settings, &host, QT_DB_READ));
    struct qt_report report = {.lab = lab,
                               .planner = planner,
                               .model = options->model_count ? &targets->model : NULL,
                               .other_machines = qt_need(json_array())};
    const int status = present(options, &report, targets);

    for (int i = 0; i < report.entry_count; i++)
        qt_plan_free(report.entries[i].plan);
    free(report.entries);
    free(report.limits);
    free(report.failures);
    json_decref(report.other_machines);
    qt_planner_free(planner);
    qt_lab_close(lab);
    return status;
}

static int show(const struct qt_options *options) {
    struct qt_targets targets;
    int status = qt_targets_read(options, &untuned_shape, 1, &targets);
    if (status != QT_EXIT_DONE)
        return status;
    status = show_targets(options, &targets);
    qt_targets_free(&targets);
    return status;
}

const struct qt_command qt_show_command = {
    .name = "show",
    .usage = "[--model FILE] [--html FILE]",
    .summary = "what will be dispatched, and why",
    .details =
        "Shows a model's shapes, or else those that are tuned on this kind of machine, under\n"
        "the QTUNE_* variables that are set.",
    .flags = QT_FLAG_MODEL | QT_FLAG_FORMAT | QT_FLAG_SHAPE | QT_FLAG_THREADS,
    .own = {[HTML] = {"html", "FILE", "write a self-contained page with charts"}},
    .run = show,
};
