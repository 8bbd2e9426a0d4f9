#include "tuner/show/words.h"

static void print_ranges(const struct qt_entry *entry, const struct qt_ranges *ranges) {
    struct qt_table *table = qt_table_new(QT_RANGE_HEADINGS);
    for (int i = 0; i < ranges->count; i++) {
        struct qt_words cells[QT_RANGE_COLUMNS];
        qt_range_cells(entry, &ranges->at[i], cells);
        for (int column = 0; column < QT_RANGE_COLUMNS; column++)
            qt_table_cell(table, "%s", cells[column].text);
    }
    qt_table_print(table);
}

void qt_show_text(const struct qt_report *report) {
    qt_print_facts(qt_report_facts(report));
    for (int i = 0; i < report->entry_count; i++) {
        const struct qt_entry *entry = &report->entries[i];
        qt_line("%s", "");
        qt_line("%s: %s", qt_entry_title(entry).text, qt_hold_words(entry).text);
        for (int index = 0; index < QT_ENTRY_TABLES; index++) {
            const struct qt_entry_table table = qt_entry_table(entry, index);
            if (table.ranges->count && table.heading)
                qt_line("%s", table.heading);
            if (table.ranges->count)
                print_ranges(entry, table.ranges);
        }
    }
}
