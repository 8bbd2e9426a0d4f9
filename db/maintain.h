// Work on whole files. Each call changes everything or nothing.
#pragma once

#include "db/db.h"

struct qt_db_totals {
    int64_t machines, measurements;
    int64_t changed; // measurements that the call added, replaced or removed
};

// Reads the whole file for damage and absurd rows.
bool qt_db_verify(struct qt_db *db, struct qt_db_totals *totals, struct qt_error *error);

// Adds the inputs' rows to `output`, which is made if need be and may be among them. Of two rows
// with one key a failure stays, or else the newer, so neither order nor repetition matters.
bool qt_db_merge(const char *output, const char *const *inputs, int count,
                 struct qt_db_totals *totals, struct qt_error *error);

struct qt_pruning {
    // `superseded`: the file has a newer row that differs only in its revision.
    bool (*drops)(const struct qt_measurement *row, bool superseded, void *context);
    void *context;
};

// Removes those rows, absurd ones, and the machines, limits and hosts that are left without any.
bool qt_db_prune(struct qt_db *db, const struct qt_pruning *pruning, struct qt_db_totals *totals,
                 struct qt_error *error);
