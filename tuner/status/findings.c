#include "tuner/status/findings.h"

#include "dispatch/ggml/process/reasons.h"
#include "tuner/cli/output.h"

#include <stdlib.h>

static bool is_working(const struct qt_process *process, struct qt_error *why) {
    if (process->has_status)
        return qt_has_taken_nodes(&process->status, why);
    if (process->has_other_layout)
        return qt_fail(why, "it has the hook of another version of qtune; restart it");
    if (!process->has_hook)
        return qt_fail(why, "the hook is not in it; start it with `qtune run`");
    qt_diagnose(&process->files, why);
    return false;
}

static bool database_changed(const struct qt_process *process) {
    const struct qt_status *status = &process->status;
    char *path = qt_text("/proc/%d/root%s", process->pid, status->database);
    struct stat file;
    const bool changed = *status->database &&
                         (stat(path, &file) || qt_change_time(&file) != status->database_changed);
    free(path);
    return changed;
}

static json_t *tuning_of(const struct qt_process *process) {
    const struct qt_status *status = &process->status;
    json_t *shapes = json_object();
    bool tuned = status->shapes[QT_BASIS_MEASURED];
    for (enum qt_basis basis = 0; basis < QT_COUNT(status->shapes); basis++) {
        json_object_set_new(shapes, qt_basis_name(basis), json_integer(status->shapes[basis]));
        tuned &= basis == QT_BASIS_MEASURED || !status->shapes[basis];
    }
    return json_pack("{sb sb so sI so so sb}", "tuned", tuned, "stale", status->stale_shapes != 0,
                     "shapes", shapes, "stale_shapes", (json_int_t)status->stale_shapes, "database",
                     qt_json_text(*status->database ? status->database : NULL), "note",
                     qt_json_text(status->database_note.text), "database_changed",
                     database_changed(process));
}

static void add_if(bool holds, json_t *list, const char *text) {
    if (holds)
        json_array_append_new(list, qt_json_text(text));
}

static bool is_true(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

json_t *qt_findings(const struct qt_process *process, bool must_be_tuned) {
    const struct qt_status *status = &process->status;
    json_t *models = json_array(), *operations = json_object(), *tuning = tuning_of(process);
    for (int i = 0; i < process->models.count; i++)
        json_array_append_new(models, qt_json_text(process->models.at[i]));
    for (int i = 0; i < QT_MAX_OPERATIONS && *status->operations[i].name; i++)
        json_object_set_new(operations, status->operations[i].name,
                            qt_counts_json(&status->operations[i]));

    json_t *problems = json_array(), *advice = json_array();
    json_t *doubts = must_be_tuned ? problems : advice;
    struct qt_error why = {""};
    const bool works = is_working(process, &why);
    add_if(!works, problems, why.text);
    add_if(status->check_failures, problems,
           "QTUNE_CHECK found wrong outputs; run `qtune validate`");
    add_if(status->database_fault, problems, status->database_note.text);
    add_if(works && !is_true(tuning, "tuned"), doubts,
           "it is not tuned for this model and thread count; run `qtune --model FILE`, and restart "
           "it");
    add_if(is_true(tuning, "stale"), doubts,
           "its times were taken with another qtune or llama.cpp; tune again, and restart it");
    add_if(is_true(tuning, "database_changed"), doubts,
           "the database has changed since it was read; restart it");
    add_if(process->hook_replaced, doubts, "the hook has been replaced on disk; restart it");

    return qt_need(json_pack(
        "{si so sb sb sb so sI so sI sI so so so}", "pid", process->pid, "program",
        qt_json_text(process->name), "healthy", !json_array_size(problems), "engaged",
        status->graphs != 0, "hook_replaced", process->hook_replaced, "models", models, "graphs",
        (json_int_t)status->graphs, "operations", operations, "packed_bytes",
        (json_int_t)status->packed_bytes, "resident_bytes", (json_int_t)process->resident_bytes,
        "tuning", tuning, "problems", problems, "advice", advice));
}

static long long number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void print_each(const char *label, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++)
        qt_line("  %-10s %s", label, json_string_value(json_array_get(texts, i)));
}

static void print_work(const json_t *findings) {
    const char *name;
    json_t *counts;
    json_object_foreach(json_object_get(findings, "operations"), name, counts) {
        qt_line("  %-10s %lld nodes taken, %lld left to ggml", name, number(counts, "taken"),
                number(counts, "handed_off"));
        for (int i = 0; i < QT_HANDOFF_COUNT; i++) {
            const long long left = number(json_object_get(counts, "handoffs"), qt_reasons[i].name);
            if (left)
                qt_line("  %-10s %lld because %s", "", left, qt_reasons[i].phrase);
        }
    }
    qt_line("  %-10s %.1f MiB of packs, %.1f MiB resident in all", "memory",
            (double)number(findings, "packed_bytes") / (1 << 20),
            (double)number(findings, "resident_bytes") / (1 << 20));
    const json_t *tuning = json_object_get(findings, "tuning");
    const json_t *shapes = json_object_get(tuning, "shapes");
    qt_line(
        "  %-10s %lld shapes measured, %lld borrowed, %lld on defaults, %lld forced; %lld stale",
        "tuning", number(shapes, "measured"), number(shapes, "borrowed"), number(shapes, "default"),
        number(shapes, "forced"), number(tuning, "stale_shapes"));
    if (*text(tuning, "note"))
        qt_line("  %-10s %s", "database", text(tuning, "note"));
}

void qt_print_findings(const json_t *findings) {
    if (is_true(findings, "engaged"))
        qt_line("%s (process %lld): engaged, %lld graphs", text(findings, "program"),
                number(findings, "pid"), number(findings, "graphs"));
    else
        qt_line("%s (process %lld): not engaged", text(findings, "program"),
                number(findings, "pid"));
    print_each("model", json_object_get(findings, "models"));
    if (is_true(findings, "engaged"))
        print_work(findings);
    print_each("problem", json_object_get(findings, "problems"));
    print_each("advice", json_object_get(findings, "advice"));
}
