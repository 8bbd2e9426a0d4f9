// Changes within a transaction on an up-to-date file, for the files of this folder. Each leaves the
// same result in whichever order it is given its rows, which is what a merge needs.
#pragma once

#include "db/db.h"

// Adds a race unless the file has it or one that replaces it, and removes those that it replaces.
// `*added` counts its times if it is new and stays.
bool qt_db_add_race(struct qt_db *db, const struct qt_db_race *race, int64_t *added);

// Removes every race that another replaces.
bool qt_db_remove_replaced(struct qt_db *db);

bool qt_db_add_limit(struct qt_db *db, const struct qt_db_limit *limit);       // the newer stays
bool qt_db_add_finding(struct qt_db *db, const struct qt_db_finding *finding); // likewise
bool qt_db_add_name(struct qt_db *db, const struct qt_db_name *name);          // the greater stays
