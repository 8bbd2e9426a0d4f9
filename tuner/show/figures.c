// Only the registry's names and numbers reach these pictures, so nothing in them needs escaping.
#include "tuner/show/figures.h"

#include <math.h>

#include "tuner/measure/probes.h"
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
    return 2 * shape->operation->multiply_adds(shape, n) / seconds / GIGA;
}

static double limit_of(const struct qt_report *report, const char *name, int threads) {
    const json_t *pairs = json_object_get(report->limits, name);
    for (size_t i = 0; i < json_array_size(pairs); i++)
        if (json_integer_value(json_array_get(json_array_get(pairs, i), 0)) == threads)
            return json_real_value(json_array_get(json_array_get(pairs, i), 1));
    return INFINITY;
}

// What one chart draws: the races of an entry's shape, at one thread count or, with 0, at all.
struct view {
    const struct qt_report *report;
    const struct qt_entry *entry;
    const struct qt_race *first, *end;
    int threads;
};

static struct view view_of(const struct qt_report *report, const struct qt_entry *entry) {
    int count;
    const struct qt_race *races = qt_races_of(report->races, &entry->plan->shape, &count);
    return (struct view){report, entry, races, count ? races + count : NULL, 0};
}

// One candidate against n or, for NULL, whichever comes first at each n.
static struct line line_of(const struct view *view, const struct qt_candidate *candidate) {
    struct line line = {0};
    for (const struct qt_race *race = view->first; race != view->end; race++)
        for (const struct qt_time *at = race->times; at < race->times + race->count; at++)
            if (race->threads == view->threads && !at->failed &&
                (!candidate || at->candidate == candidate))
                add_point(&line, (double)race->n, speed(&race->shape, race->n, at->seconds));
    return line;
}

// No run is faster than the peak, nor, from memory, than its stored operand can be read. An unknown
// limit is infinite, and the other is drawn as far as `ceiling`.
static struct line roof_of(const struct view *view, double peak, const struct line *ticks,
                           double ceiling) {
    const struct qt_shape *shape = &view->entry->plan->shape;
    const double read_seconds = (double)shape->operation->stored_bytes(shape, QT_HOLD_NATIVE) /
                                limit_of(view->report, QT_READ_LIMIT, view->threads);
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
static const char *style_of(const struct view *view, const struct qt_candidate *candidate) {
    bool coloured = candidate->is_handoff;
    for (int i = 0; i < view->entry->ranges.count; i++)
        coloured |= view->entry->ranges.at[i].choice.candidate == candidate;
    return coloured ? qt_colour_of(view->report, candidate->name) : NULL;
}

static const struct qt_candidate *candidate_at(const struct view *view, int index) {
    return view->entry->plan->shape.operation->candidate_at(index);
}

// The slowest losers are left below the axis, where they cannot flatten the rest.
static struct qt_span span_of(const struct view *view) {
    struct qt_span all = no_span, coloured = no_span;
    const struct qt_candidate *candidate;
    for (int i = 0; (candidate = candidate_at(view, i)); i++) {
        const struct line line = line_of(view, candidate);
        widen(&all, &line);
        if (style_of(view, candidate))
            widen(&coloured, &line);
    }
    return (struct qt_span){coloured.most ? coloured.least : all.least, all.most};
}

static void draw_candidates(const struct qt_chart *chart, const struct view *view, bool coloured) {
    const struct qt_candidate *candidate;
    for (int i = 0; (candidate = candidate_at(view, i)); i++) {
        const char *style = style_of(view, candidate);
        if (coloured != (style != NULL))
            continue;
        const struct line line = line_of(view, candidate);
        qt_chart_line(chart, line.at, line.count, style ? style : "other", candidate->name);
    }
}

static void draw_speed_keys(FILE *out, const struct view *view) {
    const struct qt_candidate *candidate;
    for (int i = 0; (candidate = candidate_at(view, i)); i++)
        if (style_of(view, candidate) && line_of(view, candidate).count)
            qt_draw_key(out, style_of(view, candidate), candidate->name);
    qt_draw_key(out, "other", "not dispatched");
}

void qt_draw_speed(FILE *out, const struct qt_report *report, const struct qt_entry *entry) {
    const struct qt_peak *arithmetic = qt_peak_of(&entry->plan->shape);
    struct view view = view_of(report, entry);
    // It is drawn at the measured thread count that is nearest to the entry's.
    for (const struct qt_race *race = view.first; race != view.end; race++)
        if ((int64_t)view.threads * race->threads < (int64_t)entry->threads * entry->threads)
            view.threads = race->threads;
    const struct line ticks = line_of(&view, NULL);
    if (!ticks.count)
        return;
    struct qt_span span = span_of(&view);
    const double peak = limit_of(report, qt_peak_limit(arithmetic).text, view.threads) / GIGA;
    const struct line roof = roof_of(&view, peak, &ticks, span.most);
    widen(&span, &roof);

    char text[64];
    bool doubtful = false;
    for (const struct qt_race *race = view.first; race != view.end; race++)
        doubtful |= race->threads == view.threads && qt_is_doubtful(race);
    snprintf(text, sizeof text, "Speed on %d thread%s%s", view.threads,
             view.threads == 1 ? "" : "s", doubtful ? " (some races were doubtful)" : "");
    fputs("<figure>", out);
    const struct qt_chart chart = qt_chart_begin(out, text, "n", ticks.at, ticks.count, span);
    for (int i = 1; i < entry->ranges.count; i++)
        if (entry->ranges.at[i].choice.candidate != entry->ranges.at[i - 1].choice.candidate)
            qt_chart_marker(&chart, (double)entry->ranges.at[i].first_n - 0.5);
    qt_chart_line(&chart, roof.at, roof.count, "limit", NULL);
    snprintf(text, sizeof text, "%s peak", arithmetic->name);
    if (roof.count && roof.at[roof.count - 1].y == peak)
        qt_chart_label(&chart, roof.at[roof.count - 1], text);
    draw_candidates(&chart, &view, false);
    draw_candidates(&chart, &view, true);
    qt_chart_end(&chart);
    fputs("<figcaption>", out);
    draw_speed_keys(out, &view);
    snprintf(text, sizeof text, "memory bandwidth, then %s peak", arithmetic->name);
    if (roof.count)
        qt_draw_key(out, "limit", text);
    fputs("</figcaption></figure>\n", out);
}

// The dispatched choice and the host at one n, against threads.
struct scaling {
    int64_t n;
    struct line own, host;
};

static void find_scaling(const struct view *view, struct scaling *scaling) {
    const struct qt_plan *plan = view->entry->plan;
    for (const struct qt_race *at = view->first; at != view->end; at++) {
        const struct qt_choice choice = qt_plan_explain(plan, true, at->n, at->threads, NULL);
        if (at->n != scaling->n || choice.race != at || qt_is_doubtful(at))
            continue;
        add_point(&scaling->own, at->threads, speed(&plan->shape, at->n, choice.seconds));
        if (choice.host_seconds)
            add_point(&scaling->host, at->threads, speed(&plan->shape, at->n, choice.host_seconds));
    }
}

void qt_draw_scaling(FILE *out, const struct qt_report *report, const struct qt_entry *entry) {
    const struct view view = view_of(report, entry);
    struct scaling ends[2] = {{.n = INT64_MAX}, {.n = 0}};
    struct line ticks = {0};
    for (const struct qt_race *at = view.first; at != view.end; at++) {
        ends[0].n = QT_MIN(ends[0].n, at->n);
        ends[1].n = QT_MAX(ends[1].n, at->n);
        add_point(&ticks, at->threads, 0);
    }
    const int count = ends[0].n < ends[1].n ? 2 : 1;
    struct qt_span span = no_span;
    for (int i = 0; i < count; i++) {
        find_scaling(&view, &ends[i]);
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
