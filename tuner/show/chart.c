#include "tuner/show/chart.h"

#include <math.h>

enum { WIDTH = 460, HEIGHT = 260, LEFT = 48, RIGHT = 444, TOP = 24, BOTTOM = 224 };
enum { LEAST_TICK_GAP = 20, Y_STEPS = 6 };

static double across(const struct qt_chart *chart, double x) {
    const double span = log(chart->most_x / chart->least_x);
    return LEFT + (RIGHT - LEFT) * (span ? log(x / chart->least_x) / span : 0.5);
}

static double down(const struct qt_chart *chart, double y) {
    return BOTTOM - (BOTTOM - TOP) * y / chart->most_y;
}

// 1, 2 or 5 times a power of ten, and no less than `least`.
static double round_step(double least) {
    const double power = pow(10, floor(log10(least)));
    const double digit = least / power;
    return power * (digit <= 1 ? 1 : digit <= 2 ? 2 : digit <= 5 ? 5 : 10);
}

struct qt_chart qt_chart_begin(FILE *out, const char *title, const char *x_label,
                               const struct qt_point *ticks, int tick_count, double most_y) {
    const double step = round_step(most_y / Y_STEPS);
    const int steps = (int)ceil(most_y / step);
    const struct qt_chart chart = {out, ticks[0].x, ticks[tick_count - 1].x, steps * step};
    fprintf(out, "<svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n", WIDTH, HEIGHT, title);
    fprintf(out,
            "<text x='4' y='12'>GOP/s</text><text x='%d' y='%d' text-anchor='middle'>%s</text>\n",
            (LEFT + RIGHT) / 2, HEIGHT - 4, x_label);
    for (int i = 0; i <= steps; i++) {
        const double y = down(&chart, i * step);
        fprintf(out, "<path class='grid' d='M%d %.1fH%d'/>", LEFT, y, RIGHT);
        fprintf(out, "<text x='%d' y='%.1f' text-anchor='end'>%g</text>\n", LEFT - 8, y + 4,
                i * step);
    }
    double last = -LEAST_TICK_GAP;
    for (int i = 0; i < tick_count; i++) {
        const double x = across(&chart, ticks[i].x);
        if (x - last < (ticks[i].x < 10 ? LEAST_TICK_GAP / 2.0 : LEAST_TICK_GAP))
            continue;
        fprintf(out, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n", x, BOTTOM + 16,
                ticks[i].x);
        last = x;
    }
    return chart;
}

void qt_chart_end(const struct qt_chart *chart) {
    fputs("</svg>\n", chart->out);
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
        fprintf(chart->out,
                "<circle cx='%.1f' cy='%.1f' r='2.5'><title>%s: %.3g GOP/s</title></circle>",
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
