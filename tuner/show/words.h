// The wording that the text and the HTML report share.
#pragma once

#include "tuner/show/report.h"

struct qt_words {
    char text[256];
};

struct qt_words qt_entry_title(const struct qt_entry *entry); // "Q4_K 768x3072, 2 threads"
// "packed (measured), 12.7 MiB; 1.90x llama.cpp over the workload; native would take +40%"
struct qt_words qt_hold_words(const struct qt_entry *entry);
struct qt_words qt_range_words(const struct qt_range *range); // "1", "2-5" or "6+"

// A range as a row of a table. Headings are as qt_table_new takes them.
enum { QT_RANGE_COLUMNS = 8 };
#define QT_RANGE_HEADINGS ">n|winner|>at n|>microseconds|runner-up|>margin|>over host|basis"
void qt_range_cells(const struct qt_entry *entry, const struct qt_range *range,
                    struct qt_words cells[QT_RANGE_COLUMNS]);

// An entry's tables in the order in which they are shown. An empty one is left out.
enum { QT_ENTRY_TABLES = 4 };
struct qt_entry_table {
    const char *heading; // NULL for the first
    const struct qt_ranges *ranges;
};
struct qt_entry_table qt_entry_table(const struct qt_entry *entry, int index);

// The facts at the head of a report: an array of [name, text] pairs, which the caller releases.
json_t *qt_report_facts(const struct qt_report *report);
