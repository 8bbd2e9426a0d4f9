// The report's pictures. Each writes nothing where it has no measurements to show.
#pragma once

#include "tuner/show/report.h"

void qt_draw_speed(FILE *out, const struct qt_report *report, const struct qt_entry *entry);
void qt_draw_scaling(FILE *out, const struct qt_report *report, const struct qt_entry *entry);

// A row for each entry, with n from left to right, and the key to its colours.
void qt_draw_dispatch_map(FILE *out, const struct qt_report *report);
