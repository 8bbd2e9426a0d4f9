#include "tuner/bench/cases.h"

#include "tuner/cli/output.h"

#include <math.h>

double qt_seconds_of(const struct qt_bench_case *c, struct qt_subject subject) {
    const struct qt_result *result = qt_results_find(&c->results, subject);
    return result && result->seconds ? result->seconds : NAN;
}

json_t *qt_case_json(const struct qt_bench_case *c, json_t *object) {
    json_t *all = json_pack("{s:i, s:i}", "threads", c->threads, "n", c->n);
    json_object_update_new(all, object);
    return qt_shape_json(&c->target->shape, all);
}

json_t *qt_result_json(const struct qt_bench_case *c, const struct qt_result *result) {
    const char *name =
        qt_runs_in_ggml(&result->subject) ? result->path : result->subject.candidate->name;
    if (*result->failure)
        return json_pack("{s:o, s:o}", "name", qt_json_text(name), "failure",
                         qt_json_text(result->failure));
    return json_pack("{s:o, s:o, s:f, s:f, s:i}", "name", qt_json_text(name), "gops",
                     qt_json_number(qt_gops(c, result->seconds)), "seconds", result->seconds,
                     "spread", result->spread, "samples", result->samples);
}

json_t *qt_variants_json(const struct qt_bench_case *c) {
    json_t *list = json_array();
    for (int i = 0; i < c->results.count; i++)
        if (qt_is_variant(&c->results.at[i].subject))
            json_array_append_new(list, qt_result_json(c, &c->results.at[i]));
    return list;
}

void qt_case_cells(struct qt_table *table, const struct qt_bench_case *c) {
    qt_table_cell(table, "%s", qt_format_name(&c->target->shape));
    qt_table_cell(table, "%s", c->target->shape.operation->label(&c->target->shape).text);
    qt_table_cell(table, "%d", c->threads);
    qt_table_cell(table, "%d", c->n);
}

void qt_mean_add(struct qt_mean *mean, double value) {
    if (!isfinite(value))
        return;
    mean->log_sum += log(value);
    mean->least = mean->count ? fmin(mean->least, value) : value;
    mean->most = fmax(mean->most, value);
    mean->count++;
}

double qt_mean_of(const struct qt_mean *mean) {
    return mean->count ? exp(mean->log_sum / mean->count) : NAN;
}
