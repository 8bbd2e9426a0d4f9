// A dispatched candidate has one colour on the whole page.
#pragma once

#include "tuner/show/report.h"

const char *qt_colour_of(const struct qt_report *report, const char *candidate); // a CSS class

void qt_draw_key(FILE *out, const char *style, const char *name);
