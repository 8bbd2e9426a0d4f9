// Line charts as inline SVG: both axes are logarithmic, so that one token shows as well as 512.
#pragma once

#include <stdio.h>

struct qt_point {
    double x, y;
};

struct qt_span {
    double least, most;
};

struct qt_chart {
    FILE *out;
    double least_x, most_x, least_y, most_y;
};

// Draws the axes, with a tick at each point's x. Titles, labels, names and classes
// are the program's own words, and are not escaped.
struct qt_chart qt_chart_begin(FILE *out, const char *title, const char *x_label,
                               const struct qt_point *ticks, int tick_count, struct qt_span y);
void qt_chart_end(const struct qt_chart *chart);

// `style` is a CSS class. The points of a line with a `name` are marked, and say what they are.
void qt_chart_line(const struct qt_chart *chart, const struct qt_point *points, int count,
                   const char *style, const char *name);
void qt_chart_marker(const struct qt_chart *chart, double x); // a vertical line, if in range
void qt_chart_label(const struct qt_chart *chart, struct qt_point at, const char *text);
