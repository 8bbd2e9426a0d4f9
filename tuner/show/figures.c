// Only the registry's names and numbers reach these pictures, so nothing in them needs escaping.
#include "tuner/show/figures.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tuner/show/chart.h"
#include "tuner/show/words.h"

enum { MAX_POINTS = 64, MAP_OCTAVES = 10 };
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

static double highest(const struct line *line, double so_far) {
    for (int i = 0; i < line->count; i++)
        so_far = fmax(so_far, line->at[i].y);
    return so_far;
}

static double speed(const struct qt_shape *shape, int64_t n, double seconds) {
    return 2.0 * shape->m * shape->k * n / seconds / GIGA;
}

static bool is_dispatched(const struct qt_entry *entry, const struct qt_variant *variant) {
    for (int i = 0; i < entry->ranges.count; i++)
        if (entry->ranges.at[i].choice.variant == variant)
            return true;
    return false;
}

static bool is_ever_dispatched(const struct qt_report *report, const struct qt_variant *variant) {
    for (int i = 0; i < report->entry_count; i++)
        if (is_dispatched(&report->entries[i], variant))
            return true;
    return false;
}

// A dispatched variant has one colour on the whole page.
static const char *colour(const struct qt_report *report, const struct qt_variant *variant,
                          const char *name) {
    static const char *const classes[] = {"c0", "c1", "c2", "c3", "c4",
                                          "c5", "c6", "c7", "c8", "c9"};
    if (!variant)
        return strcmp(name, QT_HANDOFF_HOST) ? "vecdot" : "host";
    size_t rank = 0;
    for (int i = 0; qt_variant_at(i) != variant; i++)
        rank += is_ever_dispatched(report, qt_variant_at(i));
    return classes[rank % QT_COUNT(classes)];
}

static void add_key(FILE *out, const char *style, const char *name) {
    fprintf(out, "<span class='key %s'><i></i>%s</span> ", style, name);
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

// No product is faster than the int8 peak, nor, from memory, than its weights can be read.
static struct line roof_of(const struct qt_report *report, const struct qt_shape *shape,
                           int threads, const struct line *ticks, double ceiling) {
    const double peak = limit_of(report, QT_LIMIT_INT8, threads) / GIGA;
    const double read_seconds = (double)shape->m * qt_row_bytes(shape->format, shape->k) /
                                limit_of(report, QT_LIMIT_READ, threads);
    const double per_column = speed(shape, 1, read_seconds);
    const double top = isfinite(peak) ? peak : ceiling, knee = top / per_column;
    const double least = ticks->at[0].x, most = ticks->at[ticks->count - 1].x;
    struct line roof = {0};
    for (int i = 0; least * exp2(i / 4.0) < fmin(knee, most) && i < MAX_POINTS - 2; i++)
        add_point(&roof, least * exp2(i / 4.0), per_column * least * exp2(i / 4.0));
    if (knee < most && (roof.count || isfinite(peak)))
        add_point(&roof, fmax(knee, least), top);
    if (isfinite(peak) || knee >= most)
        add_point(&roof, most, fmin(top, per_column * most));
    return roof;
}

static const char *style_of(const struct qt_report *report, const struct qt_entry *entry,
                            const struct qt_variant *variant, const char *name) {
    return !variant || is_dispatched(entry, variant) ? colour(report, variant, name) : NULL;
}

// The handoffs, and then the variants. NULL past the last.
static const char *candidate_at(int index, const struct qt_variant **variant) {
    static const char *const handoffs[] = {QT_HANDOFF_VECDOT, QT_HANDOFF_HOST};
    const int count = QT_COUNT(handoffs);
    *variant = qt_variant_at(index - count);
    return index < count ? handoffs[index] : *variant ? (*variant)->name : NULL;
}

static void draw_candidates(const struct qt_chart *chart, const struct qt_report *report,
                            const struct qt_entry *entry, struct rows rows, bool coloured) {
    const struct qt_variant *variant;
    const char *name;
    for (int i = 0; (name = candidate_at(i, &variant)); i++) {
        const char *style = style_of(report, entry, variant, name);
        const struct line line = line_of(rows, name);
        if (coloured == (style != NULL))
            qt_chart_line(chart, line.at, line.count, style ? style : "other", name);
    }
}

static void add_speed_keys(FILE *out, const struct qt_report *report, const struct qt_entry *entry,
                           struct rows rows) {
    const struct qt_variant *variant;
    const char *name;
    for (int i = 0; (name = candidate_at(i, &variant)); i++) {
        const char *style = style_of(report, entry, variant, name);
        if (style && line_of(rows, name).count)
            add_key(out, style, name);
    }
    add_key(out, "other", "not dispatched");
}

void qt_draw_speed(FILE *out, const struct qt_report *report, const struct qt_entry *entry) {
    const struct qt_shape *shape = &entry->plan->shape;
    const int threads = qt_plan_explain(entry->plan, true, 1, entry->threads).source_threads;
    const struct rows rows = rows_of(report, shape, threads ? threads : entry->threads);
    const struct line ticks = line_of(rows, NULL);
    if (!ticks.count)
        return;
    double most = 0;
    for (const struct qt_timing *at = rows.first; at != rows.end; at++)
        most = at->failed ? most : fmax(most, speed(shape, at->n, at->seconds));
    const struct line roof = roof_of(report, shape, rows.first->threads, &ticks, most);

    char label[64];
    snprintf(label, sizeof label, "n, on %d thread%s", rows.first->threads,
             rows.first->threads == 1 ? "" : "s");
    fputs("<figure>", out);
    const struct qt_chart chart =
        qt_chart_begin(out, "speed against n", label, ticks.at, ticks.count, highest(&roof, most));
    for (int i = 1; i < entry->ranges.count; i++)
        if (entry->ranges.at[i].choice.variant != entry->ranges.at[i - 1].choice.variant)
            qt_chart_marker(&chart, (double)entry->ranges.at[i].first_n - 0.5);
    qt_chart_line(&chart, roof.at, roof.count, "limit", NULL);
    if (roof.count &&
        roof.at[roof.count - 1].y == limit_of(report, QT_LIMIT_INT8, rows.first->threads) / GIGA)
        qt_chart_label(&chart, roof.at[roof.count - 1], "int8 peak");
    draw_candidates(&chart, report, entry, rows, false);
    draw_candidates(&chart, report, entry, rows, true);
    qt_chart_end(&chart);
    fputs("<figcaption>", out);
    add_speed_keys(out, report, entry, rows);
    if (roof.count)
        add_key(out, "limit", "memory bandwidth, then int8 peak");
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
        if (!choice.seconds || choice.source_threads != at->threads || choice.source_n != at->n)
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
    double most = 0;
    for (int i = 0; i < count; i++) {
        find_scaling(entry->plan, rows, &ends[i]);
        most = highest(&ends[i].own, highest(&ends[i].host, most));
    }
    if (ticks.count < 2 || !most)
        return;

    static const char *const own_styles[] = {"small", "large"};
    static const char *const host_styles[] = {"small dashed", "large dashed"};
    char own_names[2][48], host_names[2][48];
    fputs("<figure>", out);
    const struct qt_chart chart =
        qt_chart_begin(out, "speed against threads", "threads", ticks.at, ticks.count, most);
    for (int i = 0; i < count; i++) {
        snprintf(own_names[i], sizeof *own_names, "dispatched, n = %lld", (long long)ends[i].n);
        snprintf(host_names[i], sizeof *host_names, "llama.cpp, n = %lld", (long long)ends[i].n);
        qt_chart_line(&chart, ends[i].host.at, ends[i].host.count, host_styles[i], host_names[i]);
        qt_chart_line(&chart, ends[i].own.at, ends[i].own.count, own_styles[i], own_names[i]);
    }
    qt_chart_end(&chart);
    fputs("<figcaption>", out);
    for (int i = 0; i < count; i++) {
        add_key(out, own_styles[i], own_names[i]);
        if (ends[i].host.count)
            add_key(out, host_styles[i], host_names[i]);
    }
    fputs("</figcaption></figure>\n", out);
}

// Percent of the map's width to the left of n.
static double map_place(double n) {
    return fmin(100, 100 * log2(n) / MAP_OCTAVES);
}

void qt_draw_dispatch_map(FILE *out, const struct qt_report *report) {
    fputs("<div class='scroll'><table class='map'><tr><th>weights<th>held<th><div class='bar'>",
          out);
    for (int octave = 0; octave < MAP_OCTAVES; octave++)
        fprintf(out, "<span style='width:%g%%'>%s%d</span>", map_place(2),
                octave ? "" : "n = ", 1 << octave);
    fputs("</div>\n", out);
    for (int i = 0; i < report->entry_count; i++) {
        const struct qt_entry *entry = &report->entries[i];
        fprintf(out, "<tr><td><a href='#plan%d'>%s</a><td>%s<td><div class='bar'>", i,
                qt_entry_title(entry).text, qt_hold_name(entry->plan->hold));
        for (int j = 0; j < entry->ranges.count; j++) {
            const struct qt_range *range = &entry->ranges.at[j];
            const struct qt_choice *choice = &range->choice;
            fprintf(out,
                    "<span class='piece %s %s' style='width:%.2f%%' title='n = %s: %s, %s'></span>",
                    colour(report, choice->variant, choice->name), qt_basis_name(choice->basis),
                    map_place((double)range->last_n + 1) - map_place((double)range->first_n),
                    qt_range_words(range).text, choice->name, qt_basis_name(choice->basis));
        }
        fputs("</div>\n", out);
    }
    fputs("</table></div>\n<p>", out);
    const struct qt_variant *variant;
    const char *name;
    for (int i = 0; (name = candidate_at(i, &variant)); i++)
        if (is_ever_dispatched(report, variant))
            add_key(out, colour(report, variant, name), name);
    fputs("</p>\n", out);
}
