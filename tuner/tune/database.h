// The tuner's dealings with the database: what is there, what has failed, and storing a race.
// Each function prints its own errors.
#pragma once

#include "tuner/tune/schedule.h"

struct qt_tuning_db {
    struct qt_harness *harness;
    struct qt_db *db;
    struct qt_planner *before; // of the races that were there at the start
    // A candidate that has failed on a format, with this revision or host, is not run again.
    struct qt_failure *failures;
    int failure_count;
};

// Settles the path in the harness' settings. With `afresh`, stored failures get another chance.
bool qt_tuning_db_open(struct qt_tuning_db *db, struct qt_harness *harness, bool afresh);
void qt_tuning_db_close(struct qt_tuning_db *db);

// The case's candidates, less those that have failed.
struct qt_results qt_candidates_of(const struct qt_tuning_db *db, const struct qt_case *c);

// NULL if the case has none.
const struct qt_race *qt_race_of(const struct qt_races *races, const struct qt_case *c);

// Whether one race had fresh times of all the case's candidates at the start.
bool qt_is_stored(const struct qt_tuning_db *db, const struct qt_case *c);

bool qt_store_race(struct qt_tuning_db *db, const struct qt_case *c,
                   const struct qt_results *results);

bool qt_has_limit(const struct qt_tuning_db *db, const char *name, int threads);
bool qt_store_limit(struct qt_tuning_db *db, const char *name, int threads, double value);

// Sets the finding's machine and date.
bool qt_store_finding(struct qt_tuning_db *db, struct qt_db_finding *finding);
