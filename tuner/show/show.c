// `qtune show`: what will be dispatched, and why.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "db/path.h"
#include "tuner/cli/options.h"
#include "tuner/show/report.h"

enum { HTML };

static bool add_limit(const struct qt_db_limit *row, void *context) {
    json_t *limits = ((struct qt_report *)context)->limits;
    if (!json_object_get(limits, row->name))
        json_object_set_new(limits, row->name, json_array());
    json_array_append_new(json_object_get(limits, row->name),
                          json_pack("[i, f]", row->threads, row->value));
    return true;
}

static bool add_machine(const struct qt_db_name *machine, void *context) {
    struct qt_report *report = context;
    if (strcmp(machine->id, report->harness->machine.key) != 0)
        json_array_append_new(report->other_machines, json_pack("{s:s, s:s}", "key", machine->id,
                                                                "identity", machine->identity));
    return true;
}

// Reads what the file holds beside this machine's races, and prints what goes wrong.
static bool read_the_rest(struct qt_report *report) {
    const char *path = report->races->status.path;
    struct qt_db *db = NULL;
    const bool ok = !*path || (qt_db_open(path, QT_DB_READ, &db) &&
                               qt_db_limits(db, report->harness->machine.key, add_limit, report) &&
                               qt_db_machines(db, add_machine, report) &&
                               qt_read_verdicts(db, report->model, &report->harness->machine,
                                                &report->verdicts));
    if (!ok)
        qt_error("%s", qt_db_error(db));
    qt_db_close(db);
    return ok;
}

// Replaces the common shapes with those that were measured, if there are any. A format that was
// asked for by name keeps its common shape where it has none.
static void take_measured_shapes(const struct qt_options *options, const struct qt_races *races,
                                 struct qt_targets *targets) {
    struct qt_target *measured =
        qt_need(calloc(races->count + targets->count + 1, sizeof *measured));
    bool has[QT_MAX_OPERATIONS][QT_MAX_FORMATS] = {0};
    int count = 0;
    for (int i = 0; i < races->count; i++) {
        const struct qt_shape *shape = &races->at[i].shape;
        if (!qt_is_selected(options, shape->operation, shape->format) ||
            (count && !qt_compare_shapes(shape, &measured[count - 1].shape)))
            continue;
        measured[count++].shape = *shape;
        has[qt_operation_index(shape->operation)][shape->format] = true;
    }
    const bool keeps_common = !count || options->given & QT_FLAG_FORMAT;
    for (const struct qt_target *at = targets->at;
         keeps_common && at < targets->at + targets->count; at++)
        if (!has[qt_operation_index(at->shape.operation)][at->shape.format])
            measured[count++] = *at;
    free(targets->at);
    targets->at = measured;
    targets->count = targets->all_count = count;
}

static int write_html(const struct qt_report *report, const char *path) {
    bool is_input = qt_same_file(path, report->races->status.path);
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

static int present(const struct qt_options *options, struct qt_planner *planner,
                   struct qt_report *report, struct qt_targets *targets) {
    if (report->races->status.fault)
        return qt_error("%s", report->races->status.cause.text);
    if (!read_the_rest(report))
        return QT_EXIT_FAILED;
    if (!targets->count)
        qt_note("nothing to show: %s", qt_targets_why_none(targets));
    if (!report->model && !options->shape_count)
        take_measured_shapes(options, report->races, targets);

    report->plans = qt_plan_targets(planner, targets);
    for (int i = 0; i < options->threads.count; i++)
        qt_add_entries(report, options->threads.at[i]);
    if (!options->threads.count)
        qt_add_entries(report, report->harness->machine.thread_counts[0].threads);

    if (options->own[HTML] && write_html(report, options->own[HTML]) != QT_EXIT_DONE)
        return QT_EXIT_FAILED;
    if (options->json)
        qt_show_json(report);
    else if (!options->own[HTML])
        qt_show_text(report);
    return QT_EXIT_DONE;
}

static int show_targets(const struct qt_options *options, struct qt_targets *targets) {
    struct qt_harness *harness = qt_harness_open(options);
    if (!harness)
        return QT_EXIT_FAILED;
    struct qt_planner *planner = qt_harness_planner(harness, true);
    struct qt_report report = {.harness = harness,
                               .races = qt_planner_races(planner),
                               .model = options->model_count ? &targets->model : NULL,
                               .limits = qt_need(json_object()),
                               .other_machines = qt_need(json_array()),
                               .dispatched = qt_need(json_object())};
    const int status = present(options, planner, &report, targets);

    for (int i = 0; i < report.entry_count; i++) {
        free(report.entries[i].ranges.at);
        free(report.entries[i].refused.at);
        free(report.entries[i].for_blas.at);
        free(report.entries[i].refused_for_blas.at);
    }
    free(report.entries);
    free(report.verdicts.at);
    free(report.plans.at);
    json_decref(report.limits);
    json_decref(report.other_machines);
    json_decref(report.dispatched);
    qt_planner_free(planner);
    qt_harness_close(harness);
    return status;
}

static int show(const struct qt_options *options) {
    struct qt_targets targets;
    int status = qt_targets_read(options, 0, &targets);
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
    .flags = QT_TARGET_FLAGS | QT_FLAG_THREADS,
    .own = {[HTML] = {"html", "FILE", "write a self-contained page with charts"}},
    .run = show,
};
