// `qtune verify`: every variant that this CPU can run, against the float64 reference.
#include "tuner/cli/output.h"
#include "tuner/cli/progress.h"
#include "tuner/measure/clock.h"
#include "tuner/measure/targets.h"

// Rows and columns are ragged for every tile size. A depth of 0 stands for three blocks.
static const struct check {
    int m, k, experts, n, threads;
    bool one_hot;
} checks[] = {
    {.m = 70, .k = 2304, .n = 1, .threads = 2},
    {.m = 19, .k = 2304, .n = 7, .threads = 3},
    {.m = 37, .k = 0, .n = 35, .threads = 1},
    {.m = 17, .k = 256, .experts = 3, .n = 3, .threads = 2},
    {.m = 5, .k = 256, .n = 256, .threads = 1, .one_hot = true},
};

struct verification {
    struct qt_lab *lab;
    // A worker knows only the groups that were there when it started.
    struct qt_model_group groups[QT_FORMAT_COUNT][QT_COUNT(checks)];
    struct qt_field fields[QT_FORMAT_COUNT];
};

static void describe_groups(struct verification *v) {
    for (int format = 0; format < QT_FORMAT_COUNT; format++)
        for (size_t i = 0; i < QT_COUNT(checks); i++)
            v->groups[format][i] = (struct qt_model_group){
                format, checks[i].m, checks[i].k ? checks[i].k : 3 * qt_formats[format].block,
                .experts = checks[i].experts};
}

static bool verify_format(struct verification *v, enum qt_format_id format) {
    struct qt_field *field = &v->fields[format];
    for (int i = 0; i < qt_matmul_variant_count(); i++)
        if (qt_matmul_variant_applies(qt_matmul_variant_at(i), format, v->lab->settings.allowed))
            qt_field_add(field,
                         (struct qt_candidate){QT_KIND_VARIANT, .variant = qt_matmul_variant_at(i)});
    for (size_t i = 0; i < QT_COUNT(checks); i++) {
        const struct check *check = &checks[i];
        const struct qt_trial trial = {
            .subject = {&v->groups[format][i], check->m, QT_MAX(check->experts, 1), 0},
            .n = check->n,
            .threads = check->threads,
            .one_hot = check->one_hot,
            .exhaustive = true};
        if (qt_lab_check(v->lab, &trial, field) != QT_OUTCOME_DONE)
            return false;
    }
    return true;
}

static int report(const struct verification *v, bool json) {
    json_t *results = json_array();
    int failed = 0, formats = 0;
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        const struct qt_field *field = &v->fields[format];
        formats += field->count > 0;
        for (const struct qt_result *at = field->results; at < field->results + field->count;
             at++) {
            const char *name = at->candidate.variant->name;
            json_array_append_new(results,
                                  json_pack("{s:s, s:s, s:o}", "format", qt_formats[format].name,
                                            "variant", name, "failure",
                                            qt_json_text(*at->failure ? at->failure : NULL)));
            failed += *at->failure != '\0';
            if (*at->failure && !json)
                qt_line("FAILED  %s  %s: %s", qt_formats[format].name, name, at->failure);
        }
    }
    const int checked = (int)json_array_size(results);
    if (json)
        qt_print_json(
            json_pack("{s:i, s:i, s:O}", "checked", checked, "failed", failed, "results", results));
    else
        qt_line("%d of %d pairs of variant and format match the reference, in %d format%s.",
                checked - failed, checked, formats, formats == 1 ? "" : "s");
    json_decref(results);
    return failed ? QT_EXIT_FAILED : QT_EXIT_DONE;
}

static int verify(const struct qt_options *options) {
    struct verification v = {.lab = qt_lab_open_without_ggml(options)};
    if (!v.lab)
        return QT_EXIT_FAILED;
    describe_groups(&v);
    const uint32_t formats = options->formats ? options->formats : (1u << QT_FORMAT_COUNT) - 1;
    const int total = __builtin_popcount(formats);
    const double start = qt_now();
    bool ok = true;
    for (int format = 0, done = 0; ok && format < QT_FORMAT_COUNT; format++) {
        if (!(formats >> format & 1))
            continue;
        qt_progress((double)done / total, (qt_now() - start) * (total - done) / QT_MAX(done, 1),
                    qt_formats[format].name);
        ok = verify_format(&v, format);
        done++;
    }
    qt_progress_clear();
    const int status = ok ? report(&v, options->json) : QT_EXIT_FAILED;
    for (int format = 0; format < QT_FORMAT_COUNT; format++)
        qt_field_free(&v.fields[format]);
    qt_lab_close(v.lab);
    return status;
}

const struct qt_command qt_verify_command = {
    .name = "verify",
    .summary = "Checks every variant that this CPU can run against the reference.",
    .flags = QT_FLAG_FORMAT,
    .run = verify,
};
