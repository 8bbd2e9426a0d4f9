// The parameters that searches have found on this kind of machine.
#pragma once

#include "db/db.h"
#include "variants/parameters.h"

#define QT_PARAMETERS "parameters" // the kind of their finding

enum { QT_MAX_SEARCHES = 64 }; // further thread counts keep the defaults

// The outcome of one search, which holds for exactly that many threads.
struct qt_found {
    const struct qt_operation *operation;
    int threads;
    struct qt_parameters parameters;
    char revision[64];
    int64_t measured_at; // 0 until it has been stored and loaded
};

struct qt_found_table {
    struct qt_found at[QT_MAX_SEARCHES];
    int count;
};

// NULL if there was no such search.
const struct qt_found *qt_found_for(const struct qt_found_table *table,
                                    const struct qt_operation *operation, int threads);

// NULL stands for the defaults.
const struct qt_parameters *qt_parameters_for(const struct qt_found_table *table,
                                              const struct qt_operation *operation, int threads);

// Takes the place of an earlier search with the same operation and threads.
void qt_add_found(struct qt_found_table *table, const struct qt_found *found);

// The finding points into `found` and `subject`, and lacks its machine and date.
struct qt_db_finding qt_finding_of(const struct qt_found *found, struct qt_label *subject);

// Passes over findings of other kinds, and values out of range. A search from before `vetoed_until`
// counts as having found the defaults.
void qt_add_finding(struct qt_found_table *table, const struct qt_db_finding *finding,
                    int64_t vetoed_until);
