// qtune's dispatched choice beside the machine's limits and beside each ggml.
#include "tuner/bench/cases.h"

#include "tuner/cli/output.h"
#include "tuner/measure/racing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Of one case; NaN where there is none.
struct figures {
    double gops, gigabytes, peak_share, read_share;
    double peer_gops[QT_MAX_GGML], over_best_peer;
    bool all_peers_ran;
};

// One of a peer's two paths: on the native operand, or as llama.cpp would run it.
static struct qt_subject path_of(const struct qt_bench_case *c, int peer, enum qt_hold hold) {
    const struct qt_operation *operation = c->target->shape.operation;
    const struct qt_candidate *handoff = qt_handoff_of(operation, hold);
    return (struct qt_subject){
        .candidate = handoff ? handoff : qt_handoff_of(operation, QT_HOLD_NATIVE), .peer = peer};
}

static double share_of(double rate, double limit) {
    return limit ? rate / limit : NAN;
}

static struct figures figures_of(const struct qt_bench *bench, const struct qt_bench_case *c) {
    const double seconds = qt_seconds_of(c, c->dispatched);
    const struct qt_shape *shape = &c->target->shape;
    const struct qt_candidate *dispatched = c->dispatched.candidate;
    const size_t bytes = shape->operation->stored_bytes(
        shape, dispatched->is_handoff ? QT_HOLD_NATIVE : dispatched->hold);
    struct figures f = {qt_gops(c, seconds), 1e-9 * (double)bytes / seconds, .all_peers_ran = true};
    f.peak_share = share_of(1e9 * f.gops, qt_probed_rate(&c->results, QT_KIND_PEAK));
    f.read_share = share_of(1e9 * f.gigabytes, qt_probed_rate(&c->results, QT_KIND_READ));
    double best = NAN;
    for (int peer = 0; peer < bench->harness->peer_count; peer++) {
        f.peer_gops[peer] = qt_gops(c, fmin(qt_seconds_of(c, path_of(c, peer, QT_HOLD_NATIVE)),
                                            qt_seconds_of(c, path_of(c, peer, QT_HOLD_HOST))));
        best = fmax(best, f.peer_gops[peer]);
        f.all_peers_ran &= isfinite(f.peer_gops[peer]);
    }
    f.over_best_peer = f.gops / best;
    return f;
}

// Over the formats of one shape, thread count and n.
struct summary {
    struct qt_mean gops, peak_share, read_share;
    struct qt_mean over_peer[QT_MAX_GGML], over_best_peer, over_best_peer_shared;
};

static bool are_alike(const struct qt_bench *bench, const struct qt_bench_case *a,
                      const struct qt_bench_case *b) {
    // A model's targets seldom share their sizes, so they are taken together.
    const struct qt_shape *first = &a->target->shape, *second = &b->target->shape;
    return (bench->has_model || !memcmp(first->sizes, second->sizes, sizeof first->sizes)) &&
           a->threads == b->threads && a->n == b->n;
}

// False unless the case is the first of its like.
static bool summarize(const struct qt_bench *bench, const struct qt_bench_case *first,
                      struct summary *s) {
    *s = (struct summary){0};
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        if (!are_alike(bench, c, first))
            continue;
        if (c < first)
            return false;
        const struct figures f = figures_of(bench, c);
        qt_mean_add(&s->gops, f.gops);
        qt_mean_add(&s->peak_share, f.peak_share);
        qt_mean_add(&s->read_share, f.read_share);
        qt_mean_add(&s->over_best_peer, f.over_best_peer);
        qt_mean_add(&s->over_best_peer_shared, f.all_peers_ran ? f.over_best_peer : NAN);
        for (int peer = 0; peer < bench->harness->peer_count; peer++)
            qt_mean_add(&s->over_peer[peer], f.gops / f.peer_gops[peer]);
    }
    return true;
}

static bool share_limit(const struct qt_bench_case *a, const struct qt_bench_case *b,
                        enum qt_kind kind) {
    return a->threads == b->threads &&
           (kind != QT_KIND_PEAK || qt_peak_of(&a->target->shape) == qt_peak_of(&b->target->shape));
}

// The median over the cases that share a limit, in billions a second; NaN if it was not probed.
static double limit_of(const struct qt_bench *bench, const struct qt_bench_case *like,
                       enum qt_kind kind) {
    double *rates = qt_need(calloc(bench->count, sizeof *rates));
    int count = 0;
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++)
        if (share_limit(c, like, kind) && qt_probed_rate(&c->results, kind))
            rates[count++] = qt_probed_rate(&c->results, kind);
    const double limit = count ? 1e-9 * qt_median(rates, count) : NAN;
    free(rates);
    return limit;
}

static bool is_first_with_limit(const struct qt_bench *bench, const struct qt_bench_case *c,
                                enum qt_kind kind) {
    const struct qt_bench_case *first = bench->cases;
    while (!share_limit(first, c, kind))
        first++;
    return first == c;
}

static json_t *peer_json(const struct qt_bench_case *c, int peer, double gops) {
    const struct qt_result *plain = qt_results_find(&c->results, path_of(c, peer, QT_HOLD_NATIVE));
    const struct qt_result *other = qt_results_find(&c->results, path_of(c, peer, QT_HOLD_HOST));
    if (!plain)
        return json_null();
    return json_pack("{s:o, s:o, s:o}", "gops", qt_json_number(gops), "plain",
                     qt_result_json(c, plain), "repacked",
                     other == plain || other->as_plain ? json_null() : qt_result_json(c, other));
}

static json_t *case_json(const struct qt_bench *bench, const struct qt_bench_case *c) {
    const struct figures f = figures_of(bench, c);
    const struct qt_result *own = qt_results_find(&c->results, c->dispatched);
    json_t *peers = json_array();
    for (int peer = 0; peer < bench->harness->peer_count; peer++)
        json_array_append_new(peers, peer_json(c, peer, f.peer_gops[peer]));
    return qt_case_json(
        c, json_pack("{s:s, s:o, s:o, s:f, s:i, s:o, s:o, s:o, s:o, s:o*}", "variant",
                     c->dispatched.candidate->name, "gops", qt_json_number(f.gops),
                     "gigabytes_per_second", qt_json_number(f.gigabytes), "spread",
                     own ? own->spread : 0, "samples", own ? own->samples : 0, "peak_share",
                     qt_json_number(f.peak_share), "read_share", qt_json_number(f.read_share),
                     "over_best_peer", qt_json_number(f.over_best_peer), "peers", peers, "variants",
                     bench->every_variant ? qt_variants_json(c) : NULL));
}

static json_t *mean_json(const struct qt_mean *mean) {
    if (!mean->count)
        return json_null();
    return json_pack("{s:f, s:f, s:i}", "mean", qt_mean_of(mean), "least", mean->least, "count",
                     mean->count);
}

static json_t *summary_json(const struct qt_bench *bench, const struct qt_bench_case *c,
                            const struct summary *s) {
    json_t *over_peers = json_array();
    for (int peer = 0; peer < bench->harness->peer_count; peer++)
        json_array_append_new(over_peers, mean_json(&s->over_peer[peer]));
    json_t *summary = qt_sizes_json(&c->target->shape, json_object());
    for (int i = 0; bench->has_model && i < qt_dimension_count(c->target->shape.operation); i++)
        json_object_set_new(summary, c->target->shape.operation->dimensions[i].name, json_null());
    json_object_update_new(summary, json_pack("{s:i, s:i, s:o, s:o, s:o, s:o, s:o, s:o}", "threads",
                                              c->threads, "n", c->n, "gops", mean_json(&s->gops),
                                              "peak_share", mean_json(&s->peak_share), "read_share",
                                              mean_json(&s->read_share), "over_peers", over_peers,
                                              "over_best_peer", mean_json(&s->over_best_peer),
                                              "over_best_peer_shared",
                                              mean_json(&s->over_best_peer_shared)));
    return summary;
}

static void add_json(const struct qt_bench *bench, json_t *report) {
    json_t *peers = json_array(), *limits = json_array(), *cases = json_array(),
           *means = json_array();
    for (int i = 0; i < bench->harness->peer_count; i++)
        json_array_append_new(peers, qt_peer_json(bench->harness, i));
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        json_array_append_new(cases, case_json(bench, c));
        struct summary summary;
        if (summarize(bench, c, &summary))
            json_array_append_new(means, summary_json(bench, c, &summary));
        if (is_first_with_limit(bench, c, QT_KIND_READ))
            json_array_append_new(limits,
                                  json_pack("{s:i, s:s, s:o, s:o}", "threads", c->threads, "peak",
                                            qt_peak_of(&c->target->shape)->name, "peak_gops",
                                            qt_json_number(limit_of(bench, c, QT_KIND_PEAK)),
                                            "read_gigabytes_per_second",
                                            qt_json_number(limit_of(bench, c, QT_KIND_READ))));
    }
    json_object_update_new(report, json_pack("{s:o, s:o, s:o, s:o}", "limits", limits, "peers",
                                             peers, "cases", cases, "means", means));
}

static void print_heading(const struct qt_bench *bench) {
    qt_line("%s", bench->harness->machine.name);
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        if (!is_first_with_limit(bench, c, QT_KIND_PEAK))
            continue;
        const double read = limit_of(bench, c, QT_KIND_READ);
        printf("%d threads: %s peak %.0f GOP/s", c->threads, qt_peak_of(&c->target->shape)->name,
               limit_of(bench, c, QT_KIND_PEAK));
        if (isfinite(read))
            printf(", read %.1f GB/s", read);
        putchar('\n');
    }
    for (int i = 0; i < bench->harness->peer_count; i++) {
        const struct qt_worker *peer = &bench->harness->peers[i];
        qt_line("peer %c: %s, from %s", 'A' + i, peer->info.name, peer->place.library);
        qt_line("        built with %s", peer->info.features);
    }
    putchar('\n');
}

// A table with a column for each peer between `before` and `after`.
static struct qt_table *peer_table(const struct qt_bench *bench, const char *before,
                                   const char *prefix, const char *after) {
    char headings[512];
    int length = snprintf(headings, sizeof headings, "%s", before);
    for (int i = 0; i < bench->harness->peer_count; i++)
        length += snprintf(headings + length, sizeof headings - length, "|>%s%c", prefix, 'A' + i);
    snprintf(headings + length, sizeof headings - length, "%s", after);
    return qt_table_new(headings);
}

static void print_cases(const struct qt_bench *bench) {
    struct qt_table *table = peer_table(bench, QT_CASE_HEADINGS "|>GOP/s|>of peak|>GB/s|>of read",
                                        "peer ", "|>vs best|dispatched");
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        const struct figures f = figures_of(bench, c);
        qt_case_cells(table, c);
        qt_table_figure(table, f.gops, 1, "");
        qt_table_figure(table, 100 * f.peak_share, 0, "%");
        qt_table_figure(table, f.gigabytes, 1, "");
        qt_table_figure(table, 100 * f.read_share, 0, "%");
        for (int peer = 0; peer < bench->harness->peer_count; peer++)
            qt_table_figure(table, f.peer_gops[peer], 1, "");
        qt_table_figure(table, f.over_best_peer, 2, "x");
        qt_table_cell(table, "%s", c->dispatched.candidate->name);
    }
    qt_table_print(table);
}

static void print_means(const struct qt_bench *bench) {
    putchar('\n');
    qt_line("Geometric means over the formats; \"shared\" over those that every peer has.");
    struct qt_table *table = peer_table(bench, "shape|>threads|>n|>GOP/s|>of peak|>of read", "vs ",
                                        "|>vs best|>least|>shared");
    for (const struct qt_bench_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        struct summary s;
        if (!summarize(bench, c, &s))
            continue;
        qt_table_cell(table, "%s",
                      bench->has_model ? "all"
                                       : c->target->shape.operation->label(&c->target->shape).text);
        qt_table_cell(table, "%d", c->threads);
        qt_table_cell(table, "%d", c->n);
        qt_table_figure(table, qt_mean_of(&s.gops), 1, "");
        qt_table_figure(table, 100 * qt_mean_of(&s.peak_share), 0, "%");
        qt_table_figure(table, 100 * qt_mean_of(&s.read_share), 0, "%");
        for (int peer = 0; peer < bench->harness->peer_count; peer++)
            qt_table_figure(table, qt_mean_of(&s.over_peer[peer]), 2, "x");
        qt_table_figure(table, qt_mean_of(&s.over_best_peer), 2, "x");
        qt_table_figure(table, s.over_best_peer.count ? s.over_best_peer.least : NAN, 2, "x");
        qt_table_figure(table, qt_mean_of(&s.over_best_peer_shared), 2, "x");
    }
    qt_table_print(table);
}

void qt_report_peers(const struct qt_bench *bench, json_t *report) {
    if (report) {
        add_json(bench, report);
        return;
    }
    print_heading(bench);
    if (bench->every_variant)
        qt_print_variants(bench);
    print_cases(bench);
    print_means(bench);
}
