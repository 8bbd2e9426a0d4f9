// Only the registry's names and numbers reach these pictures, so nothing in them needs escaping.
#include "tuner/show/figures.h"

#include <math.h>
#include <string.h>

#include "tuner/show/chart.h"
#include "tuner/show/colours.h"

enum { MAX_POINTS = 64 };
static const double GIGA = 1e9;

// Rising in x.
struct line {
    int count;
    struct qt_point at[MAX_POINTS];
};

static void add_point(struct line *line, double x, double y) {
    if (line->count < MAX_POINTS && (!line->count || x > line->at[line->count - 1].x))
        line->at[line->count++] = (struct qt_point){x, y};
}

static const struct qt_span no_span = {INFINITY, 0};

static void widen(struct qt_span *span, const struct line *line) {
    for (int i = 0; i < line->count; i++)
        *span = (struct qt_span){fmin(span->least, line->at[i].y), fmax(span->most, line->at[i].y)};
}

static double speed(const struct qt_shape *shape, int64_t n, double seconds) {
    return 2.0 * shape->m * shape->k * n / seconds / GIGA;
}

static double limit_of(const struct qt_report *report, const char *name, int threads) {
    for (int i = 0; i < report->limit_count; i++)
        if (report->limits[i].threads == threads && !strcmp(report->limits[i].name, name))
            return report->limits[i].value;
    return INFINITY;
}

struct rows {
    const struct qt_timing *first, *end;
};

// The planner's rows of a shape, at one thread count or, with 0, at all.
static struct rows rows_of(const struct qt_report *report, const struct qt_shape *shape,
                           int threads) {
    int count;
    const struct qt_timing *timings = qt_planner_timings(report->planner, &count);
    struct rows rows = {0};
    for (int i = 0; i < count; i++) {
        const struct qt_shape *at = &timings[i].shape;
        if (at->format == shape->format && at->m == shape->m && at->k == shape->k &&
            at->experts == shape->experts && (!threads || timings[i].threads == threads)) {
            rows.first = rows.first ? rows.first : &timings[i];
            rows.end = &timings[i + 1];
        }
    }
    return rows;
}

// One candidate against n or, without a name, whichever comes first at each n.
static struct line line_of(struct rows rows, const char *name) {
    struct line line = {0};
    for (const struct qt_timing *at = rows.first; at != rows.end; at++)
        if (!at->failed && (!name || !strcmp(at->name, name)))
            add_point(&line, (double)at->n, speed(&at->shape, at->n, at->seconds));
    return line;
}

// The thread count at which the shape was measured that is nearest to the entry's.
static int nearest_threads(const struct qt_report *report, const struct qt_entry *entry) {
    const struct rows rows = rows_of(report, &entry->plan->shape, 0);
    int nearest = 0;
    for (const struct qt_timing *at = rows.first; at != rows.end; at++)
        if ((int64_t)nearest * at->threads < (int64_t)entry->threads * entry->threads)
            nearest = at->threads;
    return nearest;
}

// No product is faster than the int8 peak, nor, from memory, than the file's blocks can be read.
// An unknown limit is infinite, and the other is drawn as far as `ceiling`.
static struct line roof_of(const struct qt_report *report, const struct qt_shape *shape,
                           int threads, const struct line *ticks, double ceiling) {
    const double peak = limit_of(report, QT_LIMIT_INT8, threads) / GIGA;
    const double read_seconds = (double)shape->m * qt_row_bytes(shape->format, shape->k) /
                                limit_of(report, QT_LIMIT_READ, threads);
    const double per_column = speed(shape, 1, read_seconds);
    const double least = ticks->at[0].x, most = ticks->at[ticks->count - 1].x;
    const double knee = fmin(fmax((isfinite(peak) ? peak : ceiling) / per_column, least), most);
    const double corners[] = {least, knee, isfinite(peak) ? most : knee};
    struct line roof = {0};
    for (size_t i = 0; i < QT_COUNT(corners) && isfinite(fmin(peak, per_column)); i++)
        add_point(&roof, corners[i], fmin(peak, per_column * corners[i]));
    return roof;
}

// NULL for a variant that the entry never dispatches.
static const char *style_of(const struct qt_report *report, const struct qt_entry *entry,
                            const char *name) {
    return !qt_matmul_variant_named(name) || qt_entry_dispatches(entry, name) ? qt_colour_of(report, name)
                                                                       : NULL;
}

// The slowest losers are left below the axis, where they cannot flatten the rest.
static struct qt_span span_of(const struct qt_report *report, const struct qt_entry *entry,
                              struct rows rows) {
    struct qt_span all = no_span, coloured = no_span;
    const char *name;
    for (int i = 0; (name = qt_listed_candidate(i)); i++) {
        const struct line line = line_of(rows, name);
        widen(&all, &line);
        if (line.count && style_of(report, entry, name))
            widen(&coloured, &line);
    }
    return (struct qt_span){coloured.most ? coloured.least : all.least, all.most};
}

static void draw_candidates(const struct qt_chart *chart, const struct qt_report *report,
                            const struct qt_entry *entry, struct rows rows, bool coloured) {
    const char *name;
    for (int i = 0; (name = qt_listed_candidate(i)); i++) {
        const struct line line = line_of(rows, name);
        const char *style = line.count ? style_of(report, entry, name) : NULL;
        if (coloured == (style != NULL))
            qt_chart_line(chart, line.at, line.count, style ? style : "other", name);
    }
}

static void draw_speed_keys(FILE *out, const struct qt_report *report, const struct qt_entry *entry,
                            struct rows rows) {
    const char *name;
    for (int i = 0; (name = qt_listed_candidate(i)); i++)
        if (line_of(rows, name).count && style_of(report, entry, name))
            qt_draw_key(out, style_of(report, entry, name), name);
    qt_draw_key(out, "other", "not dispatched");
}

void qt_draw_speed(FILE *out, const struct qt_report *report, const struct qt_entry *entry) {
    const struct qt_shape *shape = &entry->plan->shape;
    const int threads = nearest_threads(report, entry);
    const struct rows rows = rows_of(report, shape, threads);
    const struct line ticks = line_of(rows, NULL);
    if (!ticks.count)
        return;
    struct qt_span span = span_of(report, entry, rows);
    const struct line roof = roof_of(report, shape, threads, &ticks, span.most);
    widen(&span, &roof);

    char title[64];
    snprintf(title, sizeof title, "Speed on %d thread%s", threads, threads == 1 ? "" : "s");
    fputs("<figure>", out);
    const struct qt_chart chart = qt_chart_begin(out, title, "n", ticks.at, ticks.count, span);
    for (int i = 1; i < entry->ranges.count; i++)
        if (entry->ranges.at[i].choice.variant != entry->ranges.at[i - 1].choice.variant)
            qt_chart_marker(&chart, (double)entry->ranges.at[i].first_n - 0.5);
    qt_chart_line(&chart, roof.at, roof.count, "limit", NULL);
    if (roof.count && roof.at[roof.count - 1].y == limit_of(report, QT_LIMIT_INT8, threads) / GIGA)
        qt_chart_label(&chart, roof.at[roof.count - 1], "int8 peak");
    draw_candidates(&chart, report, entry, rows, false);
    draw_candidates(&chart, report, entry, rows, true);
    qt_chart_end(&chart);
    fputs("<figcaption>", out);
    draw_speed_keys(out, report, entry, rows);
    if (roof.count)
        qt_draw_key(out, "limit", "memory bandwidth, then int8 peak");
    fputs("</figcaption></figure>\n", out);
}

// The dispatched choice and the host at one n, against threads.
struct scaling {
    int64_t n;
    struct line own, host;
};

static void find_scaling(const struct qt_plan *plan, struct rows rows, struct scaling *scaling) {
    for (const struct qt_timing *at = rows.first; at != rows.end; at++) {
        if (at->n != scaling->n)
            continue;
        const struct qt_choice choice = qt_plan_explain(plan, true, at->n, at->threads);
        if (!choice.seconds || choice.source.m != at->shape.m || choice.source.k != at->shape.k ||
            choice.source_threads != at->threads || choice.source_n != at->n)
            continue;
        add_point(&scaling->own, at->threads, speed(&plan->shape, at->n, choice.seconds));
        if (choice.host_seconds)
            add_point(&scaling->host, at->threads, speed(&plan->shape, at->n, choice.host_seconds));
    }
}

void qt_draw_scaling(FILE *out, const struct qt_report *report, const struct qt_entry *entry) {
    const struct rows rows = rows_of(report, &entry->plan->shape, 0);
    struct scaling ends[2] = {{.n = INT64_MAX}, {.n = 0}};
    struct line ticks = {0};
    for (const struct qt_timing *at = rows.first; at != rows.end; at++) {
        ends[0].n = QT_MIN(ends[0].n, at->n);
        ends[1].n = QT_MAX(ends[1].n, at->n);
        add_point(&ticks, at->threads, 0);
    }
    const int count = ends[0].n < ends[1].n ? 2 : 1;
    struct qt_span span = no_span;
    for (int i = 0; i < count; i++) {
        find_scaling(entry->plan, rows, &ends[i]);
        widen(&span, &ends[i].own);
        widen(&span, &ends[i].host);
    }
    if (ends[0].own.count < 2 && ends[1].own.count < 2)
        return;

    static const char *const own_styles[] = {"small", "large"};
    static const char *const host_styles[] = {"small dashed", "large dashed"};
    char own_names[2][48], host_names[2][48];
    fputs("<figure>", out);
    const struct qt_chart chart =
        qt_chart_begin(out, "Thread scaling", "threads", ticks.at, ticks.count, span);
    for (int i = 0; i < count; i++) {
        snprintf(own_names[i], sizeof *own_names, "dispatched, n = %lld", (long long)ends[i].n);
        snprintf(host_names[i], sizeof *host_names, "llama.cpp, n = %lld", (long long)ends[i].n);
        qt_chart_line(&chart, ends[i].host.at, ends[i].host.count, host_styles[i], host_names[i]);
        qt_chart_line(&chart, ends[i].own.at, ends[i].own.count, own_styles[i], own_names[i]);
    }
    qt_chart_end(&chart);
    fputs("<figcaption>", out);
    for (int i = 0; i < count; i++) {
        qt_draw_key(out, own_styles[i], own_names[i]);
        if (ends[i].host.count)
            qt_draw_key(out, host_styles[i], host_names[i]);
    }
    fputs("</figcaption></figure>\n", out);
}
