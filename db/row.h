// Rows between their structs and SQL, and the values that they may hold.
#pragma once

#include "db/connection.h"

#define QT_MEASUREMENT_COLUMNS                                                                     \
    "machine, format, m, k, experts, threads, n, variant, revision, "                              \
    "seconds, spread, samples, failure, measured_at"
#define QT_LIMIT_COLUMNS "machine, name, threads, value, measured_at"

#define QT_INTO_MEASUREMENT                                                                        \
    "INTO measurement (" QT_MEASUREMENT_COLUMNS ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?) "
#define QT_INTO_LIMIT "INTO machine_limit (" QT_LIMIT_COLUMNS ") VALUES (?,?,?,?,?) "

enum { QT_MEASUREMENT_FIELDS = 14, QT_LIMIT_FIELDS = 5 };

// A value of the wrong SQL type becomes one that the checks below refuse.
struct qt_measurement qt_measurement_from(sqlite3_value **values);
struct qt_limit qt_limit_from(sqlite3_value **values);

// What is absurd in a row, such as "time", or NULL.
const char *qt_absurd_in_measurement(const struct qt_measurement *row);
const char *qt_absurd_in_limit(const struct qt_limit *row);

// Text, if it is printable, not empty and of a sane length; otherwise "".
const char *qt_text_from(sqlite3_value *value);

void qt_bind_measurement(sqlite3_stmt *statement, const struct qt_measurement *row);
void qt_bind_limit(sqlite3_stmt *statement, const struct qt_limit *row);

// Records a machine or, with a NULL `identity`, a host. Of two names the greater stays, so that
// the order of merging does not matter.
bool qt_db_put_name(struct qt_db *db, const char *id, const char *name, const char *identity,
                    struct qt_error *error);
