#include "tuner/show/colours.h"

#include <string.h>

const char *qt_colour_of(const struct qt_report *report, const char *candidate) {
    static const char *const classes[] = {"c0", "c1", "c2", "c3", "c4",  "c5",
                                          "c6", "c7", "c8", "c9", "c10", "c11"};
    if (!strcmp(candidate, QT_HANDOFF_HOST))
        return "host";
    if (!strcmp(candidate, QT_HANDOFF_VECDOT))
        return "vecdot";
    return classes[json_integer_value(json_object_get(report->dispatched, candidate)) %
                   QT_COUNT(classes)];
}

void qt_draw_key(FILE *out, const char *style, const char *name) {
    fprintf(out, "<span class='key %s'><i></i>%s</span> ", style, name);
}
