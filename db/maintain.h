// Work on whole files. Each call changes everything or nothing.
#pragma once

#include "db/db.h"

struct qt_db_totals {
    int64_t machines, times;
    int64_t changed; // times that the call added or removed
};

// Reads the whole file for damage and absurd rows.
bool qt_db_verify(struct qt_db *db, struct qt_db_totals *totals);

// Adds the inputs' rows to `output`, which is made if need be and may be among them. A race stays
// unless a newer one that is no busier has timed all of its candidates and repeats its failures.
// So neither order nor repetition matters. `*db` is set as by qt_db_open.
bool qt_db_merge(const char *output, const char *const *inputs, int count,
                 struct qt_db_totals *totals, struct qt_db **db);

struct qt_pruning {
    // The race holds only the time in question. It is `superseded` if a newer race of the case has
    // timed that candidate too.
    bool (*drops)(const struct qt_db_race *race, bool superseded, void *context);
    void *context;
};

// Removes those times, absurd rows, and the races, machines, limits, findings and hosts that are
// left without any time.
bool qt_db_prune(struct qt_db *db, const struct qt_pruning *pruning, struct qt_db_totals *totals);
