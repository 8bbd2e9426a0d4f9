// The file format's versions, and the steps between them.
#pragma once

#include "db/db.h"

enum { QT_APPLICATION_ID = 0x5174756e }; // "Qtun"

// Step i is the SQL that takes a file from version i to i + 1; version 0 is an empty file.
struct qt_schema {
    const char *const *steps;
    int version;
};

extern const struct qt_schema qt_current_schema;

// qt_db_open for any schema. An older file that is only read is migrated in memory.
struct qt_db *qt_db_open_as(const struct qt_schema *schema, const char *path, enum qt_db_mode mode,
                            struct qt_error *error);
