// Every variant side by side: a table for each target, with a column for each n.
#include "tuner/bench/cases.h"

#include "tuner/cli/output.h"

#include <math.h>
#include <stdlib.h>

static bool is_fastest(const struct qt_bench_case *c, double seconds) {
    for (int i = 0; i < c->results.count; i++) {
        const struct qt_result *other = &c->results.at[i];
        if (qt_is_variant(&other->subject) && other->seconds && other->seconds < seconds)
            return false;
    }
    return true;
}

static void add_row(struct qt_table *table, const struct qt_bench_case *cases, int count,
                    const struct qt_candidate *variant) {
    const struct qt_subject subject = {.candidate = variant};
    bool ran = false;
    for (int i = 0; i < count; i++)
        ran |= qt_results_find(&cases[i].results, subject) != NULL;
    if (!ran)
        return;
    qt_table_cell(table, "%s", variant->name);
    for (int i = 0; i < count; i++) {
        const struct qt_result *result = qt_results_find(&cases[i].results, subject);
        if (!result || *result->failure)
            qt_table_cell(table, "%s", result ? "failed" : "-");
        else
            qt_table_cell(table, "%s%.1f", is_fastest(&cases[i], result->seconds) ? "*" : "",
                          qt_gops(&cases[i], result->seconds));
    }
}

static void print_target(const struct qt_bench_case *cases, int count) {
    char *headings =
        qt_text("%s, %d threads", qt_shape_title(&cases->target->shape).text, cases->threads);
    for (int i = 0; i < count; i++) {
        char *longer = qt_text("%s|>n=%d", headings, cases[i].n);
        free(headings);
        headings = longer;
    }
    struct qt_table *table = qt_table_new(headings);
    const struct qt_candidate *variant;
    for (int i = 0;
         (variant = cases->target->shape.operation->candidate_at(i)) && !variant->is_handoff; i++)
        add_row(table, cases, count, variant);
    qt_table_print(table);
    putchar('\n');
    free(headings);
}

void qt_print_variants(const struct qt_bench *bench) {
    qt_line("GOP/s of each variant; * marks the fastest.");
    putchar('\n');
    for (int first = 0, count; first < bench->count; first += count) {
        const struct qt_bench_case *cases = &bench->cases[first];
        for (count = 1; first + count < bench->count && cases[count].target == cases->target &&
                        cases[count].threads == cases->threads;)
            count++;
        print_target(cases, count);
    }
}
