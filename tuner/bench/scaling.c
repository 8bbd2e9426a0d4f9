// How speed grows with the threads: each case beside the same on the fewest.
#include "tuner/bench/cases.h"

#include "tuner/cli/options.h"
#include "tuner/cli/output.h"

#include <math.h>

struct qt_numbers qt_scaling_threads(const struct qt_machine *machine) {
    struct qt_numbers threads = {0};
    int most = 1;
    for (int i = 0; i < machine->thread_count_total; i++) {
        qt_numbers_add(&threads, machine->thread_counts[i].threads);
        most = QT_MAX(most, machine->thread_counts[i].threads);
    }
    for (int count = 1; count < most; count *= 2)
        qt_numbers_add(&threads, count);
    return threads;
}

// The best path of any peer; NaN without one.
static double peer_seconds(const struct qt_bench_case *c) {
    double seconds = NAN;
    for (const struct qt_result *at = c->results.at; at < c->results.at + c->results.count; at++)
        if (qt_runs_in_ggml(&at->subject) && at->seconds)
            seconds = fmin(seconds, at->seconds);
    return seconds;
}

static void add_row(const struct qt_bench_case *c, const struct qt_bench_case *fewest,
                    struct qt_table *table, json_t *list) {
    const double seconds = qt_seconds_of(c, c->dispatched), peer = peer_seconds(c);
    const double speedup = qt_seconds_of(fewest, fewest->dispatched) / seconds;
    const double efficiency = speedup * fewest->threads / c->threads,
                 peer_speedup = peer_seconds(fewest) / peer;
    const bool busy = qt_disturbed_share(&c->results) > QT_BUSY_SHARE;
    if (list)
        json_array_append_new(
            list, qt_case_json(c, json_pack("{s:o, s:o, s:o, s:o, s:o, s:b}", "gops",
                                            qt_json_number(qt_gops(c, seconds)), "speedup",
                                            qt_json_number(speedup), "efficiency",
                                            qt_json_number(efficiency), "peer_gops",
                                            qt_json_number(qt_gops(c, peer)), "peer_speedup",
                                            qt_json_number(peer_speedup), "busy", busy)));
    if (!table)
        return;
    qt_case_cells(table, c);
    qt_table_figure(table, qt_gops(c, seconds), 1, "");
    qt_table_figure(table, speedup, 2, "x");
    qt_table_figure(table, 100 * efficiency, 0, "%");
    qt_table_figure(table, qt_gops(c, peer), 1, "");
    qt_table_figure(table, peer_speedup, 2, "x");
    qt_table_cell(table, "%s%s", c->dispatched.candidate->name, busy ? " (busy)" : "");
}

// A target's cases lie in order of threads, so those on the fewest come first.
void qt_report_scaling(const struct qt_bench *bench, json_t *report) {
    struct qt_table *table =
        report ? NULL
               : qt_table_new(QT_CASE_HEADINGS
                              "|>GOP/s|>speedup|>efficiency|>best peer|>its speedup|dispatched");
    json_t *list = report ? json_array() : NULL;
    const struct qt_bench_case *const end = bench->cases + bench->count;
    for (const struct qt_bench_case *fewest = bench->cases; fewest < end; fewest++)
        for (const struct qt_bench_case *c = fewest;
             c < end && fewest->threads == bench->cases->threads; c++)
            if (c->target == fewest->target && c->n == fewest->n)
                add_row(c, fewest, table, list);
    if (report)
        json_object_set_new(report, "scaling", list);
    else
        qt_table_print(table);
}
