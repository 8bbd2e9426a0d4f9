// Lines, tables and JSON. Text from files and arguments may go into any of them as it is: control
// characters and bytes that are not UTF-8 come out as \xNN.
#pragma once

#include "tuner/cli/command.h"

#include <jansson.h>

#define QT_PRINTF(format_at) __attribute__((format(printf, (format_at), (format_at) + 1)))

// Each prints one line, and adds the newline itself.
QT_PRINTF(1) void qt_line(const char *format, ...);       // a result, to stdout
QT_PRINTF(1) void qt_note(const char *format, ...);       // "qtune: ..." to stderr
QT_PRINTF(1) int qt_error(const char *format, ...);       // the same; returns QT_EXIT_FAILED
QT_PRINTF(1) int qt_usage_error(const char *format, ...); // the same; returns QT_EXIT_USAGE

// The caller frees these.
char *qt_printable(const char *text);
char *qt_shell_word(const char *text); // quoted if a shell would need it
QT_PRINTF(1) char *qt_text(const char *format, ...);

// Returns the result of an allocation, or ends the command with a message if it failed.
__attribute__((returns_nonnull)) void *qt_need(void *allocated);

// Unlike json_string, these take any bytes and any number. NULL, NaN and infinity become null.
json_t *qt_json_text(const char *text);
json_t *qt_json_number(double number);

// Prints the value to stdout and releases it.
void qt_print_json(json_t *value);

// Facts are an array of pairs of a name and a text. The first takes the text, and the second the
// array.
void qt_add_fact(json_t *facts, const char *name, char *text);
void qt_print_facts(json_t *facts);

// Columns as wide as their cells. `headings` is like "format|>GOP/s|winner"; '>' aligns right.
struct qt_table *qt_table_new(const char *headings);
// Adds the next cell, row by row.
QT_PRINTF(2) void qt_table_cell(struct qt_table *table, const char *format, ...);
// A number and its unit, or "-" for NaN.
void qt_table_figure(struct qt_table *table, double figure, int decimals, const char *unit);
// Leaves the rest of a started row empty.
void qt_table_end_row(struct qt_table *table);
// Prints the table to stdout and frees it.
void qt_table_print(struct qt_table *table);
void qt_table_free(struct qt_table *table);
