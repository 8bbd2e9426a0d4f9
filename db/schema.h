// The versions of the file's format, and the transactions that bring a file up to date.
#pragma once

#include "db/db.h"

enum { QT_APPLICATION_ID = 0x5174756e }; // "Qtun"
enum { QT_DB_VERSION = 2 };

// Sets the connection's version, or refuses a file that is foreign or newer. It must be called
// within a transaction, so that no other process makes the tables between its questions.
bool qt_db_read_version(struct qt_db *db);

// Starts a write transaction on a checked file. Whatever they return, qt_db_end must follow.
bool qt_db_begin(struct qt_db *db);
bool qt_db_migrate(struct qt_db *db); // within that transaction

// Commits if `ok`, and otherwise rolls back.
bool qt_db_end(struct qt_db *db, bool ok);
