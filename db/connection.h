// The inside of a struct qt_db, for the files of this folder. What returns false or NULL here has
// set the error.
#pragma once

#include <sqlite3.h>

#include "db/db.h"

enum { QT_DB_STATEMENTS = 32 }; // more than this folder has

struct qt_db {
    sqlite3 *sql;
    int version;  // 0 for an empty file
    bool checked; // qt_db_check has passed
    struct {
        const char *text;
        sqlite3_stmt *prepared;
    } statements[QT_DB_STATEMENTS];
    char error[1024];
    char path[];
};

bool qt_db_fail_as_sqlite_did(struct qt_db *db);
bool qt_db_refuse_foreign(struct qt_db *db);

bool qt_db_execute(struct qt_db *db, const char *sql);
bool qt_db_integer(struct qt_db *db, const char *sql, int *value);

// The connection owns the statement, and prepares each text, known by its address, only once.
sqlite3_stmt *qt_db_statement(struct qt_db *db, const char *sql);
// Runs a statement that returns no rows.
bool qt_db_step(struct qt_db *db, sqlite3_stmt *statement);
// Passes each row of a statement to `take`, until that returns false.
typedef bool qt_row_taker(sqlite3_value **values, void *context);
bool qt_db_walk(struct qt_db *db, sqlite3_stmt *statement, qt_row_taker *take, void *context);

// Finalizes the statements, and closes SQLite's connection.
void qt_db_disconnect(struct qt_db *db);

// Reads every page, once, for damage.
bool qt_db_check(struct qt_db *db);
