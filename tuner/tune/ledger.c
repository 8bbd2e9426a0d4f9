#include "tuner/tune/ledger.h"

#include "tuner/cli/output.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *revision_of(const struct qt_lab *lab, const char *name) {
    if (strcmp(name, QT_HANDOFF_HOST) != 0 && strcmp(name, QT_HANDOFF_VECDOT) != 0)
        return qt_variant_revision();
    return qt_lab_host(lab) < 0 ? "" : lab->hosts[qt_lab_host(lab)].info.id;
}

static bool has_failed(const struct qt_ledger *ledger, enum qt_format_id format, const char *name) {
    for (int i = 0; i < ledger->failure_count; i++)
        if (ledger->failures[i].format == format && !strcmp(ledger->failures[i].name, name))
            return true;
    return false;
}

static bool note_failure(const struct qt_measurement *row, void *context, struct qt_error *error) {
    (void)error;
    struct qt_ledger *ledger = context;
    const int format = row->failure ? qt_format_named(row->format) : -1;
    if (format < 0 || strcmp(row->revision, revision_of(ledger->lab, row->variant)) != 0 ||
        has_failed(ledger, format, row->variant))
        return true;
    ledger->failures = qt_need(
        reallocarray(ledger->failures, ledger->failure_count + 1, sizeof *ledger->failures));
    struct qt_failure *failure = &ledger->failures[ledger->failure_count++];
    failure->format = format;
    snprintf(failure->name, sizeof failure->name, "%s", row->variant);
    snprintf(failure->cause, sizeof failure->cause, "%s", row->failure);
    return true;
}

// A file that the dispatcher would refuse is not worth adding to, and stays as it is.
static bool read_stored(struct qt_ledger *ledger, struct qt_error *error) {
    const struct qt_lab *lab = ledger->lab;
    if (access(lab->settings.db, F_OK) != 0)
        return true;
    const struct qt_plan_host host = qt_lab_plan_host(lab);
    ledger->before = qt_need(qt_planner_load(&lab->settings, &host, QT_DB_READ));
    *error = qt_planner_status(ledger->before)->cause;
    return !qt_planner_status(ledger->before)->fault;
}

static bool report(bool ok, const struct qt_error *error) {
    if (!ok)
        qt_error("%s", error->text);
    return ok;
}

bool qt_ledger_open(struct qt_ledger *ledger, struct qt_lab *lab, bool afresh) {
    *ledger = (struct qt_ledger){.lab = lab};
    struct qt_error error = {"there is no home folder for the database; name one with --db"};
    if ((*lab->settings.db || qt_db_user_path(lab->settings.db)) && read_stored(ledger, &error))
        ledger->db = qt_db_open(lab->settings.db, QT_DB_CREATE, &error);
    bool ok = ledger->db != NULL;
    if (ok && !afresh)
        ok = qt_db_measurements(ledger->db, lab->machine.key, note_failure, ledger, &error);
    return report(ok, &error);
}

void qt_ledger_close(struct qt_ledger *ledger) {
    qt_db_close(ledger->db);
    qt_planner_free(ledger->before);
    free(ledger->failures);
}

struct qt_field qt_ledger_field(const struct qt_ledger *ledger, const struct qt_task *task) {
    const struct qt_lab *lab = ledger->lab;
    const enum qt_format_id format = task->group->format;
    struct qt_field all = {0}, field = {0};
    qt_add_variants(&all, format, task->n, lab->settings.allowed);
    // The host's other path may be its plain one.
    if (!has_failed(ledger, format, QT_HANDOFF_VECDOT))
        qt_add_handoffs(&all, lab, qt_lab_host(lab), format);
    for (int i = 0; i < all.count; i++)
        if (!has_failed(ledger, format, qt_candidate_name(&all.results[i].candidate)))
            qt_field_add(&field, all.results[i].candidate);
    qt_field_free(&all);
    return field;
}

static struct qt_measurement row_of(const struct qt_lab *lab, const struct qt_task *task,
                                    const struct qt_result *result) {
    const char *name = qt_candidate_name(&result->candidate);
    return (struct qt_measurement){.machine = lab->machine.key,
                                   .format = qt_formats[task->group->format].name,
                                   .m = task->group->m,
                                   .k = task->group->k,
                                   .experts = task->group->experts > 0,
                                   .threads = task->threads,
                                   .n = task->n,
                                   .variant = name,
                                   .revision = revision_of(lab, name),
                                   .seconds = result->seconds,
                                   .spread = result->spread,
                                   .samples = result->samples,
                                   .failure = *result->failure ? result->failure : NULL};
}

// The order of the database's key, in which a planner has its rows.
static int compare_timings(const void *left, const void *right) {
    const struct qt_timing *a = left, *b = right;
    const int64_t differences[] = {
        strcmp(qt_formats[a->shape.format].name, qt_formats[b->shape.format].name),
        a->shape.m - b->shape.m,
        a->shape.k - b->shape.k,
        a->shape.experts - b->shape.experts,
        a->threads - b->threads,
        a->n - b->n};
    for (size_t i = 0; i < QT_COUNT(differences); i++)
        if (differences[i])
            return differences[i] < 0 ? -1 : 1;
    return strcmp(a->name, b->name);
}

bool qt_ledger_has(const struct qt_ledger *ledger, const struct qt_task *task) {
    int count = 0;
    const struct qt_timing *rows =
        ledger->before ? qt_planner_timings(ledger->before, &count) : NULL;
    struct qt_field field = qt_ledger_field(ledger, task);
    struct qt_timing key = {qt_shape_of(task->group), task->threads, .n = task->n};
    bool has_all = true;
    for (int i = 0; i < field.count && has_all; i++) {
        key.name = qt_candidate_name(&field.results[i].candidate);
        const struct qt_timing *row =
            rows ? bsearch(&key, rows, count, sizeof key, compare_timings) : NULL;
        has_all = row && !row->stale;
    }
    qt_field_free(&field);
    return has_all;
}

bool qt_ledger_store(struct qt_ledger *ledger, const struct qt_task *task,
                     const struct qt_field *field) {
    const struct qt_lab *lab = ledger->lab;
    struct qt_measurement *rows = qt_need(calloc(field->count + 1, sizeof *rows));
    struct qt_error error;
    for (int i = 0; i < field->count; i++) {
        rows[i] = row_of(lab, task, &field->results[i]);
        if (rows[i].failure)
            qt_note("%s failed on %s at n=%d and will not be used: %s", rows[i].variant,
                    qt_group_label(task->group).text, task->n, rows[i].failure);
        note_failure(&rows[i], ledger, &error);
    }
    bool ok = true;
    if (!ledger->host_is_named && qt_lab_host(lab) >= 0) {
        const struct qt_host_info *host = &lab->hosts[qt_lab_host(lab)].info;
        ok = ledger->host_is_named = qt_db_store_host(ledger->db, host->id, host->name, &error);
    }
    ok = ok && qt_db_store(ledger->db, &lab->machine, rows, field->count, &error);
    free(rows);
    return report(ok, &error);
}

struct limit_search {
    int threads, found;
};

static bool count_limit(const struct qt_limit *row, void *context, struct qt_error *error) {
    (void)error;
    struct limit_search *search = context;
    search->found += row->threads == search->threads;
    return true;
}

bool qt_ledger_has_limits(struct qt_ledger *ledger, int threads) {
    struct limit_search search = {threads, 0};
    struct qt_error error;
    return qt_db_limits(ledger->db, ledger->lab->machine.key, count_limit, &search, &error) &&
           search.found >= 2;
}

bool qt_ledger_store_limits(struct qt_ledger *ledger, int threads, const struct qt_field *probes) {
    const struct qt_limit limits[] = {
        {.name = QT_LIMIT_INT8, .threads = threads, .value = qt_probed_rate(probes, QT_KIND_PEAK)},
        {.name = QT_LIMIT_READ, .threads = threads, .value = qt_probed_rate(probes, QT_KIND_READ)},
    };
    struct qt_error error;
    bool ok = true;
    for (size_t i = 0; ok && i < QT_COUNT(limits); i++)
        if (limits[i].value > 0)
            ok = qt_db_store_limit(ledger->db, &ledger->lab->machine, &limits[i], &error);
    return report(ok, &error);
}
