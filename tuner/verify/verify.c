// `qtune verify`: every variant that this CPU can run, against the float64 reference.
#include "tuner/cli/options.h"
#include "tuner/cli/output.h"
#include "tuner/cli/progress.h"
#include "tuner/cli/shapes.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/harness.h"

#include <stdlib.h>

struct verification {
    const struct qt_options *options;
    struct qt_harness *harness;
    json_t *results;
    int formats, failed;
};

static bool verify_format(struct verification *v, const struct qt_operation *operation,
                          int format) {
    struct qt_results results = {0};
    const struct qt_candidate *variant;
    for (int i = 0; (variant = operation->candidate_at(i)) && !variant->is_handoff; i++)
        if (qt_applies(variant, format, v->harness->settings.allowed))
            qt_results_add(&results, (struct qt_subject){.candidate = variant});
    struct qt_check checks[QT_MAX_CHECKS];
    bool ok = true;
    for (int i = 0, count = operation->list_checks(format, checks); ok && i < count; i++) {
        const struct qt_trial trial = {checks[i].shape, .n = checks[i].n,
                                       .threads = checks[i].threads, .one_hot = checks[i].one_hot,
                                       .exhaustive = true};
        ok = qt_harness_check(v->harness, &trial, &results) == QT_OUTCOME_DONE;
    }
    for (const struct qt_result *at = results.at; ok && at < results.at + results.count; at++) {
        const char *name = at->subject.candidate->name;
        json_array_append_new(
            v->results, json_pack("{s:s, s:s, s:s, s:o}", "operation", operation->name, "format",
                                  operation->format_name(format), "variant", name, "failure",
                                  qt_json_text(*at->failure ? at->failure : NULL)));
        v->failed += *at->failure != '\0';
        if (*at->failure && !v->options->json)
            qt_line("FAILED  %s  %s: %s", qt_format_title(operation, format).text, name,
                    at->failure);
    }
    v->formats++;
    free(results.at);
    return ok;
}

static bool verify_all(struct verification *v) {
    int total = 0;
    QT_EACH_OPERATION (operation)
        for (int format = 0; format < operation->format_count; format++)
            total += qt_is_selected(v->options, operation, format);
    const double start = qt_now();
    QT_EACH_OPERATION (operation)
        for (int format = 0; format < operation->format_count; format++) {
            if (!qt_is_selected(v->options, operation, format))
                continue;
            qt_progress((double)v->formats / total,
                        (qt_now() - start) * (total - v->formats) / QT_MAX(v->formats, 1),
                        qt_has_weights(operation) ? operation->format_name(format)
                                                  : operation->name);
            if (!verify_format(v, operation, format))
                return false;
        }
    qt_progress_clear();
    return total || !qt_error("--operation and --format select nothing");
}

static int verify(const struct qt_options *options) {
    struct verification v = {options, qt_harness_open_without_ggml(options),
                             .results = json_array()};
    const bool ok = v.harness && verify_all(&v);
    const int checked = (int)json_array_size(v.results);
    if (ok && options->json)
        qt_print_json(json_pack("{s:i, s:i, s:O}", "checked", checked, "failed", v.failed,
                                "results", v.results));
    else if (ok)
        qt_line("%d of %d pairs of variant and format match the reference, in %d format%s.",
                checked - v.failed, checked, v.formats, v.formats == 1 ? "" : "s");
    json_decref(v.results);
    qt_harness_close(v.harness);
    return ok && !v.failed ? QT_EXIT_DONE : QT_EXIT_FAILED;
}

const struct qt_command qt_verify_command = {
    .name = "verify",
    .summary = "Checks every variant that this CPU can run against the reference.",
    .flags = QT_FLAG_OPERATION | QT_FLAG_FORMAT | QT_FLAG_CACHE_TYPE,
    .run = verify,
};
