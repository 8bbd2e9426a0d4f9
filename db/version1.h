// Files of format version 1. They have one table of measurements, all of matrix products, and the
// rows of one race share their time stamp.
#pragma once

#include "db/db.h"

// Reads such a file as races, without changing it.
bool qt_version1_races(struct qt_db *db, const char *machine, qt_race_visitor *visit,
                       void *context);

// Removes its absurd rows, which would stop a migration.
bool qt_version1_remove_absurd(struct qt_db *db);
// Moves them into the tables of version 2, so that one machine's bad row stops no other's tuning.
bool qt_version1_move_absurd(struct qt_db *db);

// The columns of a measurement that a race has as sizes.
struct qt_version1_sizes {
    int64_t m, k, n;
    bool experts;
};

// False for a race that version 1 could not have held.
bool qt_version1_sizes_of(const struct qt_db_race *race, struct qt_version1_sizes *sizes);
