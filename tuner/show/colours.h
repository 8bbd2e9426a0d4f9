// A dispatched candidate has one colour on the whole page.
#pragma once

#include "tuner/show/report.h"

// The handoffs, and then the variants. NULL past the last.
const char *qt_listed_candidate(int index);

bool qt_entry_dispatches(const struct qt_entry *entry, const char *candidate);
bool qt_report_dispatches(const struct qt_report *report, const char *candidate);

const char *qt_colour_of(const struct qt_report *report, const char *candidate); // a CSS class

void qt_draw_key(FILE *out, const char *style, const char *name);
