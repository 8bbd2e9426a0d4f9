// The dispatched choice against the best candidate of a fresh measurement.
#include "tuner/bench/cases.h"

#include "tuner/cli/output.h"

#include <math.h>

// Ratios of times.
struct verdict {
    const char *best;
    double to_best;     // the dispatched choice's to that of the best candidate
    double to_in_reach; // to that of the best which the tensor's hold allows
    double gain;        // the untuned choice's to the dispatched one's
};

// A tensor has one hold for all n, so the best at one n may be out of reach.
static bool is_in_reach(enum qt_hold hold, const struct qt_candidate *candidate) {
    return candidate->hold == hold || (candidate->hold == QT_HOLD_NATIVE && hold != QT_HOLD_HOST);
}

static struct verdict judge(const struct qt_bench_case *c) {
    double best = NAN, in_reach = NAN;
    const char *name = "-";
    for (const struct qt_result *at = c->results.at; at < c->results.at + c->results.count; at++) {
        if (!at->seconds || at->subject.candidate->only_for_blas)
            continue;
        if (!(at->seconds >= best))
            name = at->subject.candidate->name;
        best = fmin(best, at->seconds);
        if (is_in_reach(c->hold, at->subject.candidate))
            in_reach = fmin(in_reach, at->seconds);
    }
    const double seconds = qt_seconds_of(c, c->dispatched);
    return (struct verdict){name, seconds / best, seconds / in_reach,
                            qt_seconds_of(c, c->untuned) / seconds};
}

struct totals {
    struct qt_mean to_best, to_in_reach, gain;
};

static json_t *regret_json(const struct qt_mean *mean) {
    return json_pack("{s:o, s:o}", "mean", qt_json_number(qt_mean_of(mean) - 1), "worst",
                     qt_json_number(mean->count ? mean->most - 1 : NAN));
}

static void add_json(const struct qt_bench *bench, const struct totals *totals, json_t *report) {
    json_t *cases = json_array();
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        const struct verdict v = judge(c);
        json_t *row = json_pack(
            "{s:s, s:s, s:s, s:s, s:o, s:o, s:o, s:o*}", "hold", qt_hold_name(c->hold), "variant",
            c->dispatched.candidate->name, "best", v.best, "default", c->untuned.candidate->name,
            "regret", qt_json_number(v.to_best - 1), "regret_in_hold",
            qt_json_number(v.to_in_reach - 1), "over_default", qt_json_number(v.gain), "variants",
            bench->every_variant ? qt_variants_json(c) : NULL);
        json_array_append_new(cases, qt_case_json(c, row));
    }
    json_object_update_new(report, json_pack("{s:o, s:o, s:o, s:o}", "cases", cases, "regret",
                                             regret_json(&totals->to_best), "regret_in_hold",
                                             regret_json(&totals->to_in_reach), "over_default",
                                             qt_json_number(qt_mean_of(&totals->gain))));
}

static void print_regret(const char *against, const struct qt_mean *mean) {
    qt_line("Regret against %s: mean %.1f%%, worst %.1f%%.", against, 100 * (qt_mean_of(mean) - 1),
            100 * (mean->most - 1));
}

static void print_table(const struct qt_bench *bench, const struct totals *totals) {
    if (bench->every_variant)
        qt_print_variants(bench);
    struct qt_table *table =
        qt_table_new(QT_CASE_HEADINGS "|dispatched|>regret|>in hold|>vs default|best");
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        const struct verdict v = judge(c);
        qt_case_cells(table, c);
        qt_table_cell(table, "%s", c->dispatched.candidate->name);
        qt_table_figure(table, 100 * (v.to_best - 1), 1, "%");
        qt_table_figure(table, 100 * (v.to_in_reach - 1), 1, "%");
        qt_table_figure(table, v.gain, 2, "x");
        qt_table_cell(table, "%s", v.to_best == 1 ? "" : v.best);
    }
    qt_table_print(table);
    putchar('\n');
    print_regret("the best candidate", &totals->to_best);
    print_regret("the best in the tensor's hold", &totals->to_in_reach);
    qt_line("The dispatched choices run %.3fx as fast as the built-in defaults.",
            qt_mean_of(&totals->gain));
}

void qt_report_regret(const struct qt_bench *bench, json_t *report) {
    struct totals totals = {0};
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        const struct verdict v = judge(c);
        qt_mean_add(&totals.to_best, v.to_best);
        qt_mean_add(&totals.to_in_reach, v.to_in_reach);
        qt_mean_add(&totals.gain, v.gain);
    }
    if (report)
        add_json(bench, &totals, report);
    else
        print_table(bench, &totals);
}
