#include "tuner/show/chart.h"

#include <math.h>

enum { WIDTH = 460, HEIGHT = 280, LEFT = 48, RIGHT = 444, TOP = 28, BOTTOM = 244 };
enum { LEAST_TICK_GAP = 20, MOST_Y_STEPS = 9 };

static double across(const struct qt_chart *chart, double x) {
    const double span = log(chart->most_x / chart->least_x);
    return LEFT + (RIGHT - LEFT) * (span ? log(x / chart->least_x) / span : 0.5);
}

static double down(const struct qt_chart *chart, double y) {
    return BOTTOM - (BOTTOM - TOP) * log(y / chart->least_y) / log(chart->most_y / chart->least_y);
}

// Steps 0, 1, 2, 3 and so on are 1, 2, 5, 10.
static double value_of_step(int step) {
    static const double digits[] = {1, 2, 5};
    const int decade = (int)floor(step / 3.0);
    return digits[step - 3 * decade] * pow(10, decade);
}

static int step_at_or_below(double value) {
    int step = 3 * (int)floor(log10(value)) + 3;
    while (value_of_step(step) > value)
        step--;
    return step;
}

struct qt_chart qt_chart_begin(FILE *out, const char *title, const char *x_label,
                               const struct qt_point *ticks, int tick_count, struct qt_span y) {
    const int first = step_at_or_below(y.least), last = step_at_or_below(y.most) + 1;
    const struct qt_chart chart = {out, ticks[0].x, ticks[tick_count - 1].x, value_of_step(first),
                                   value_of_step(last)};
    fprintf(out, "<svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n", WIDTH, HEIGHT, title);
    fprintf(out, "<text class='title' y='12'>%s, GOP/s</text>", title);
    fprintf(out, "<text x='%d' y='%d' text-anchor='middle'>%s</text>\n", (LEFT + RIGHT) / 2,
            HEIGHT - 4, x_label);
    for (int step = first; step <= last; step++) {
        if (last - first > MOST_Y_STEPS && step % 3)
            continue;
        const double height = down(&chart, value_of_step(step));
        fprintf(out, "<path class='grid' d='M%d %.1fH%d'/>", LEFT, height, RIGHT);
        fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT - 8, height + 4,
                value_of_step(step));
    }
    double last_x = -LEAST_TICK_GAP;
    for (int i = 0; i < tick_count; i++) {
        const double x = across(&chart, ticks[i].x);
        if (x - last_x < (ticks[i].x < 10 ? LEAST_TICK_GAP / 2.0 : LEAST_TICK_GAP))
            continue;
        fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n", x, BOTTOM + 16,
                ticks[i].x);
        last_x = x;
    }
    // An inner picture cuts off the lines that fall below the axis.
    fprintf(out, "<svg height='%d'>\n", BOTTOM + 3);
    return chart;
}

void qt_chart_end(const struct qt_chart *chart) {
    fputs("</svg></svg>\n", chart->out);
}

void qt_chart_line(const struct qt_chart *chart, const struct qt_point *points, int count,
                   const char *style, const char *name) {
    if (!count)
        return;
    fprintf(chart->out, "<g class='%s'><polyline points='", style);
    for (int i = 0; i < count; i++)
        fprintf(chart->out, "%.1f,%.1f ", across(chart, points[i].x), down(chart, points[i].y));
    fputs("'/>", chart->out);
    for (int i = 0; name && i < count; i++)
        if (points[i].y >= chart->least_y)
            fprintf(chart->out,
                    "<circle cx='%.1f' cy='%.1f' r='2.5'><title>%s: %.1f GOP/s</title></circle>",
                    across(chart, points[i].x), down(chart, points[i].y), name, points[i].y);
    fputs("</g>\n", chart->out);
}

void qt_chart_marker(const struct qt_chart *chart, double x) {
    if (x > chart->least_x && x < chart->most_x)
        fprintf(chart->out, "<path class='crossover' d='M%.1f %dV%d'/>\n", across(chart, x), TOP,
                BOTTOM);
}

void qt_chart_label(const struct qt_chart *chart, struct qt_point at, const char *text) {
    const double x = across(chart, at.x);
    fprintf(chart->out, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x,
            down(chart, at.y) - 5, 2 * x > LEFT + RIGHT ? "end" : "start", text);
}
