// qtune's dispatched choice beside the machine's limits and beside each ggml.
#include "tuner/bench/cases.h"

#include "tuner/cli/output.h"
#include "tuner/measure/race.h"

#include <math.h>
#include <stdlib.h>

// Of one case; NaN where there is none.
struct figures {
    double gops, gigabytes, peak_share, read_share;
    double peer_gops[QT_MAX_GGML], over_best_peer;
    bool all_peers_ran;
};

static const struct qt_result *peer_result(const struct qt_case *c, int host, enum qt_kind kind) {
    return qt_field_find(&c->field, (struct qt_candidate){kind, .host = host});
}

static double share_of(double rate, double limit) {
    return limit ? rate / limit : NAN;
}

static struct figures figures_of(const struct qt_bench *bench, const struct qt_case *c) {
    const double seconds = qt_seconds_of(c, c->dispatched);
    const enum qt_layout layout = c->dispatched.variant ? c->dispatched.variant->layout : QT_NATIVE;
    const size_t bytes = qt_matrix_bytes(c->group->format, layout, c->group->m, c->group->k);
    struct figures f = {qt_gops(c, seconds), 1e-9 * (double)bytes / seconds, .all_peers_ran = true};
    f.peak_share = share_of(1e9 * f.gops, qt_probed_rate(&c->field, QT_KIND_PEAK));
    f.read_share = share_of(1e9 * f.gigabytes, qt_probed_rate(&c->field, QT_KIND_READ));
    double best = NAN;
    for (int host = 0; host < bench->lab->host_count; host++) {
        f.peer_gops[host] =
            qt_gops(c, fmin(qt_seconds_of(c, (struct qt_candidate){QT_KIND_PLAIN, .host = host}),
                            qt_seconds_of(c, (struct qt_candidate){QT_KIND_HOST, .host = host})));
        best = fmax(best, f.peer_gops[host]);
        f.all_peers_ran &= isfinite(f.peer_gops[host]);
    }
    f.over_best_peer = f.gops / best;
    return f;
}

// Over the formats of one shape, thread count and n.
struct summary {
    struct qt_mean gops, peak_share, read_share;
    struct qt_mean over_peer[QT_MAX_GGML], over_best_peer, over_best_peer_shared;
};

static bool are_alike(const struct qt_case *a, const struct qt_case *b) {
    // A model's groups seldom share a shape, so they are taken together.
    const bool same_shape =
        a->group->path || (a->group->m == b->group->m && a->group->k == b->group->k);
    return same_shape && a->threads == b->threads && a->n == b->n;
}

// False unless the case is the first of its like.
static bool summarize(const struct qt_bench *bench, const struct qt_case *first,
                      struct summary *s) {
    *s = (struct summary){0};
    for (const struct qt_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        if (!are_alike(c, first))
            continue;
        if (c < first)
            return false;
        const struct figures f = figures_of(bench, c);
        qt_mean_add(&s->gops, f.gops);
        qt_mean_add(&s->peak_share, f.peak_share);
        qt_mean_add(&s->read_share, f.read_share);
        qt_mean_add(&s->over_best_peer, f.over_best_peer);
        qt_mean_add(&s->over_best_peer_shared, f.all_peers_ran ? f.over_best_peer : NAN);
        for (int host = 0; host < bench->lab->host_count; host++)
            qt_mean_add(&s->over_peer[host], f.gops / f.peer_gops[host]);
    }
    return true;
}

// The median over the cases of one thread count, in billions a second; NaN if it was not probed.
static double limit_of(const struct qt_bench *bench, int threads, enum qt_kind kind) {
    double *rates = qt_need(calloc(bench->count, sizeof *rates));
    int count = 0;
    for (const struct qt_case *c = bench->cases; c < bench->cases + bench->count; c++)
        if (c->threads == threads && qt_probed_rate(&c->field, kind))
            rates[count++] = qt_probed_rate(&c->field, kind);
    const double limit = count ? 1e-9 * qt_median(rates, count) : NAN;
    free(rates);
    return limit;
}

static bool is_first_with_its_threads(const struct qt_bench *bench, const struct qt_case *c) {
    const struct qt_case *first = bench->cases;
    while (first->threads != c->threads)
        first++;
    return first == c;
}

static json_t *peer_json(const struct qt_case *c, int host, double gops) {
    const struct qt_result *plain = peer_result(c, host, QT_KIND_PLAIN);
    const struct qt_result *other = peer_result(c, host, QT_KIND_HOST);
    if (!plain)
        return json_null();
    return json_pack("{s:o, s:o, s:o}", "gops", qt_json_number(gops), "plain",
                     qt_result_json(c, plain), "repacked",
                     other->as_plain ? json_null() : qt_result_json(c, other));
}

static json_t *case_json(const struct qt_bench *bench, const struct qt_case *c) {
    const struct figures f = figures_of(bench, c);
    const struct qt_result *own = qt_field_find(&c->field, c->dispatched);
    json_t *peers = json_array();
    for (int host = 0; host < bench->lab->host_count; host++)
        json_array_append_new(peers, peer_json(c, host, f.peer_gops[host]));
    return qt_case_json(
        c, json_pack("{s:s, s:o, s:o, s:f, s:i, s:o, s:o, s:o, s:o, s:o*}", "variant",
                     qt_candidate_name(&c->dispatched), "gops", qt_json_number(f.gops),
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

static json_t *summary_json(const struct qt_bench *bench, const struct qt_case *c,
                            const struct summary *s) {
    json_t *over_peers = json_array();
    for (int host = 0; host < bench->lab->host_count; host++)
        json_array_append_new(over_peers, mean_json(&s->over_peer[host]));
    return json_pack("{s:o, s:o, s:i, s:i, s:o, s:o, s:o, s:o, s:o, s:o}", "m",
                     c->group->path ? json_null() : json_integer(c->group->m), "k",
                     c->group->path ? json_null() : json_integer(c->group->k), "threads",
                     c->threads, "n", c->n, "gops", mean_json(&s->gops), "peak_share",
                     mean_json(&s->peak_share), "read_share", mean_json(&s->read_share),
                     "over_peers", over_peers, "over_best_peer", mean_json(&s->over_best_peer),
                     "over_best_peer_shared", mean_json(&s->over_best_peer_shared));
}

static void print_json(const struct qt_bench *bench) {
    json_t *peers = json_array(), *limits = json_array(), *cases = json_array(),
           *means = json_array();
    for (int i = 0; i < bench->lab->host_count; i++)
        json_array_append_new(peers, qt_host_json(&bench->lab->hosts[i]));
    for (const struct qt_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        json_array_append_new(cases, case_json(bench, c));
        struct summary summary;
        if (summarize(bench, c, &summary))
            json_array_append_new(means, summary_json(bench, c, &summary));
        if (is_first_with_its_threads(bench, c))
            json_array_append_new(
                limits, json_pack("{s:i, s:o, s:o}", "threads", c->threads, "peak_gops",
                                  qt_json_number(limit_of(bench, c->threads, QT_KIND_PEAK)),
                                  "read_gigabytes_per_second",
                                  qt_json_number(limit_of(bench, c->threads, QT_KIND_READ))));
    }
    qt_print_json(json_pack("{s:o, s:b, s:o, s:o, s:o, s:o}", "cpu",
                            qt_json_text(bench->lab->machine.name), "busy",
                            qt_lab_is_busy(bench->lab), "limits", limits, "peers", peers, "cases",
                            cases, "means", means));
}

static void print_heading(const struct qt_bench *bench) {
    qt_line("%s", bench->lab->machine.name);
    for (const struct qt_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        if (!is_first_with_its_threads(bench, c))
            continue;
        const double read = limit_of(bench, c->threads, QT_KIND_READ);
        printf("%d threads: int8 peak %.0f GOP/s", c->threads,
               limit_of(bench, c->threads, QT_KIND_PEAK));
        if (isfinite(read))
            printf(", read %.1f GB/s", read);
        putchar('\n');
    }
    for (int i = 0; i < bench->lab->host_count; i++) {
        const struct qt_worker *host = &bench->lab->hosts[i];
        qt_line("peer %c: %s, from %s", 'A' + i, host->info.name, host->place.library);
        qt_line("        built with %s", host->info.features);
    }
    putchar('\n');
}

// A table with a column for each peer between `before` and `after`.
static struct qt_table *peer_table(const struct qt_bench *bench, const char *before,
                                   const char *prefix, const char *after) {
    char headings[512];
    int length = snprintf(headings, sizeof headings, "%s", before);
    for (int i = 0; i < bench->lab->host_count; i++)
        length += snprintf(headings + length, sizeof headings - length, "|>%s%c", prefix, 'A' + i);
    snprintf(headings + length, sizeof headings - length, "%s", after);
    return qt_table_new(headings);
}

static void print_cases(const struct qt_bench *bench) {
    struct qt_table *table = peer_table(bench, QT_CASE_HEADINGS "|>GOP/s|>of peak|>GB/s|>of read",
                                        "peer ", "|>vs best|dispatched");
    for (const struct qt_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        const struct figures f = figures_of(bench, c);
        qt_case_cells(table, c);
        qt_table_figure(table, f.gops, 1, "");
        qt_table_figure(table, 100 * f.peak_share, 0, "%");
        qt_table_figure(table, f.gigabytes, 1, "");
        qt_table_figure(table, 100 * f.read_share, 0, "%");
        for (int host = 0; host < bench->lab->host_count; host++)
            qt_table_figure(table, f.peer_gops[host], 1, "");
        qt_table_figure(table, f.over_best_peer, 2, "x");
        qt_table_cell(table, "%s", qt_candidate_name(&c->dispatched));
    }
    qt_table_print(table);
}

static void print_means(const struct qt_bench *bench) {
    putchar('\n');
    qt_line("Geometric means over the formats; \"shared\" over those that every peer has.");
    struct qt_table *table = peer_table(bench, "shape|>threads|>n|>GOP/s|>of peak|>of read", "vs ",
                                        "|>vs best|>least|>shared");
    for (const struct qt_case *c = bench->cases; c < bench->cases + bench->count; c++) {
        struct summary s;
        if (!summarize(bench, c, &s))
            continue;
        qt_table_cell(table, "%s", c->group->path ? "all" : qt_shape_label(c->group).text);
        qt_table_cell(table, "%d", c->threads);
        qt_table_cell(table, "%d", c->n);
        qt_table_figure(table, qt_mean_of(&s.gops), 1, "");
        qt_table_figure(table, 100 * qt_mean_of(&s.peak_share), 0, "%");
        qt_table_figure(table, 100 * qt_mean_of(&s.read_share), 0, "%");
        for (int host = 0; host < bench->lab->host_count; host++)
            qt_table_figure(table, qt_mean_of(&s.over_peer[host]), 2, "x");
        qt_table_figure(table, qt_mean_of(&s.over_best_peer), 2, "x");
        qt_table_figure(table, s.over_best_peer.count ? s.over_best_peer.least : NAN, 2, "x");
        qt_table_figure(table, qt_mean_of(&s.over_best_peer_shared), 2, "x");
    }
    qt_table_print(table);
}

void qt_report_peers(const struct qt_bench *bench) {
    if (bench->json) {
        print_json(bench);
        return;
    }
    print_heading(bench);
    if (bench->every_variant)
        qt_print_variants(bench);
    print_cases(bench);
    print_means(bench);
}
