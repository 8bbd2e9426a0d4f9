// Rows between their structs and SQL, and the values that they may have.
#pragma once

#include "db/connection.h"

#define QT_RACE_COLUMNS                                                                            \
    "machine, operation, dimensions, threads, build, optimized, host, measured_at, busy"
#define QT_TIME_COLUMNS "candidate, revision, seconds, spread, samples, failure, second_seconds"
#define QT_LIMIT_COLUMNS "machine, name, threads, value, measured_at"
#define QT_FINDING_COLUMNS "machine, kind, subject, revision, note, figures, measured_at"

enum { QT_RACE_FIELDS = 9, QT_MAX_FIELDS = 16 };
enum { QT_MAX_TEXT = 1000, QT_MAX_DIMENSIONS_TEXT = QT_MAX_TEXT + 400 };
enum { QT_MAX_FIGURES_TEXT = QT_DB_MAX_FIGURES * 48 };

// A value of the wrong SQL type, and a text that is not printable or too long, become a value that
// the checks below refuse: "" or -1.
const char *qt_text_from(sqlite3_value *value);
int64_t qt_integer_from(sqlite3_value *value);
int qt_int_from(sqlite3_value *value);

// These read the columns above, and point into the values. The race has no times.
struct qt_db_race qt_race_from(sqlite3_value **values);
struct qt_db_time qt_time_from(sqlite3_value **values);
struct qt_db_time qt_version1_time_from(sqlite3_value **values); // without the last column
struct qt_db_finding qt_finding_from(sqlite3_value **values);
struct qt_db_limit qt_limit_from(sqlite3_value **values);

// The column `dimensions`, such as "m=768 k=3072 experts=0 n=1 format=Q4_K". The format comes
// last, so that it may be any text.
void qt_dimensions_text(const struct qt_db_race *race, char text[QT_MAX_DIMENSIONS_TEXT]);
// The column `figures`, such as "threads=8 rounds=3".
void qt_figures_text(const struct qt_db_finding *finding, char text[QT_MAX_FIGURES_TEXT]);

// What is absurd in a row, such as "time", or NULL. A race's times are not looked at.
const char *qt_absurd_in_race(const struct qt_db_race *race);
const char *qt_absurd_in_time(const struct qt_db_time *time);
const char *qt_absurd_in_limit(const struct qt_db_limit *limit);
const char *qt_absurd_in_finding(const struct qt_db_finding *finding);
const char *qt_absurd_in_name(const struct qt_db_name *name);

// True for NULL. Otherwise it fails with a line that names what is absurd.
bool qt_db_accept(struct qt_db *db, const char *absurd);

// The statement `all`, or `of_machine` with the machine bound to it.
sqlite3_stmt *qt_db_select(struct qt_db *db, const char *machine, const char *all,
                           const char *of_machine);

// Makes a C function known to this connection's SQL.
bool qt_db_define(struct qt_db *db, const char *name,
                  void (*function)(sqlite3_context *, int, sqlite3_value **), const void *data);

// Copies of times, which outlast their rows. It starts out zeroed.
struct qt_time_list {
    struct qt_db_time *times;
    int count, capacity;
};

bool qt_time_list_add(struct qt_db *db, struct qt_time_list *list, const struct qt_db_time *time);
void qt_time_list_clear(struct qt_time_list *list);
void qt_time_list_free(struct qt_time_list *list);
