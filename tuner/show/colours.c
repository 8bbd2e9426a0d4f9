#include "tuner/show/colours.h"

#include <string.h>

enum { HANDOFFS = 2 };

const char *qt_listed_candidate(int index) {
    static const char *const handoffs[HANDOFFS] = {QT_HANDOFF_VECDOT, QT_HANDOFF_HOST};
    const struct qt_matmul_variant *variant = qt_matmul_variant_at(index - HANDOFFS);
    return index < HANDOFFS ? handoffs[index] : variant ? variant->name : NULL;
}

bool qt_entry_dispatches(const struct qt_entry *entry, const char *candidate) {
    for (int i = 0; i < entry->ranges.count; i++)
        if (!strcmp(entry->ranges.at[i].choice.name, candidate))
            return true;
    return false;
}

bool qt_report_dispatches(const struct qt_report *report, const char *candidate) {
    for (int i = 0; i < report->entry_count; i++)
        if (qt_entry_dispatches(&report->entries[i], candidate))
            return true;
    return false;
}

const char *qt_colour_of(const struct qt_report *report, const char *candidate) {
    static const char *const classes[] = {"c0", "c1", "c2", "c3", "c4",  "c5",
                                          "c6", "c7", "c8", "c9", "c10", "c11"};
    if (!qt_matmul_variant_named(candidate))
        return strcmp(candidate, QT_HANDOFF_HOST) ? "vecdot" : "host";
    size_t rank = 0;
    for (int i = 0; strcmp(qt_matmul_variant_at(i)->name, candidate) != 0; i++)
        rank += qt_report_dispatches(report, qt_matmul_variant_at(i)->name);
    return classes[rank % QT_COUNT(classes)];
}

void qt_draw_key(FILE *out, const char *style, const char *name) {
    fprintf(out, "<span class='key %s'><i></i>%s</span> ", style, name);
}
