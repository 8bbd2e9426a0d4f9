// Every variant side by side: a table for each group, with a column for each n.
#include "tuner/bench/cases.h"

#include "tuner/cli/output.h"

#include <math.h>
#include <stdlib.h>

static bool is_fastest(const struct qt_case *c, double seconds) {
    for (int i = 0; i < c->field.count; i++) {
        const struct qt_result *other = &c->field.results[i];
        if (other->candidate.variant && other->seconds && other->seconds < seconds)
            return false;
    }
    return true;
}

static void add_row(struct qt_table *table, const struct qt_case *cases, int count,
                    const struct qt_matmul_variant *variant) {
    const struct qt_candidate candidate = {QT_KIND_VARIANT, .variant = variant};
    bool ran = false;
    for (int i = 0; i < count; i++)
        ran |= qt_field_find(&cases[i].field, candidate) != NULL;
    if (!ran)
        return;
    qt_table_cell(table, "%s", variant->name);
    for (int i = 0; i < count; i++) {
        const struct qt_result *result = qt_field_find(&cases[i].field, candidate);
        if (!result || *result->failure)
            qt_table_cell(table, "%s", result ? "failed" : "-");
        else
            qt_table_cell(table, "%s%.1f", is_fastest(&cases[i], result->seconds) ? "*" : "",
                          qt_gops(&cases[i], result->seconds));
    }
}

static void print_group(const struct qt_case *cases, int count) {
    char *headings = qt_text("%s, %d threads", qt_group_label(cases->group).text, cases->threads);
    for (int i = 0; i < count; i++) {
        char *longer = qt_text("%s|>n=%d", headings, cases[i].n);
        free(headings);
        headings = longer;
    }
    struct qt_table *table = qt_table_new(headings);
    for (int i = 0; i < qt_matmul_variant_count(); i++)
        add_row(table, cases, count, qt_matmul_variant_at(i));
    qt_table_print(table);
    putchar('\n');
    free(headings);
}

void qt_print_variants(const struct qt_bench *bench) {
    qt_line("GOP/s of each variant; * marks the fastest.");
    putchar('\n');
    for (int first = 0, count; first < bench->count; first += count) {
        const struct qt_case *cases = &bench->cases[first];
        for (count = 1; first + count < bench->count && cases[count].group == cases->group &&
                        cases[count].threads == cases->threads;)
            count++;
        print_group(cases, count);
    }
}
