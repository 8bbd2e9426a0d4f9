// The inside of a struct qt_db, for the files of this folder.
#pragma once

#include <sqlite3.h>

#include "db/db.h"

struct qt_db {
    sqlite3 *sql;
    bool checked; // qt_db_check has passed
    char path[];
};

// Sets the message from SQLite's last error, and returns false.
bool qt_db_fail(struct qt_db *db, struct qt_error *error);
bool qt_db_refuse_foreign(const struct qt_db *db, struct qt_error *error);

bool qt_db_execute(struct qt_db *db, const char *sql, struct qt_error *error);
sqlite3_stmt *qt_db_prepare(struct qt_db *db, const char *sql, struct qt_error *error);
// Runs a statement that returns no rows, and resets it.
bool qt_db_step(struct qt_db *db, sqlite3_stmt *statement, struct qt_error *error);

// Reads every page, once, for damage.
bool qt_db_check(struct qt_db *db, struct qt_error *error);

// A write transaction on a checked file. qt_db_end commits if `ok`, and otherwise rolls back.
bool qt_db_begin(struct qt_db *db, struct qt_error *error);
bool qt_db_end(struct qt_db *db, bool ok, struct qt_error *error);
