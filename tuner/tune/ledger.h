// The tuner's dealings with the database: what is there, what has failed, and storing a race.
// Each function prints its own errors.
#pragma once

#include "tuner/tune/schedule.h"

// A candidate that has failed on a format, with this revision or host, is not run again.
struct qt_failure {
    enum qt_format_id format;
    char name[64];
    char cause[160];
};

struct qt_ledger {
    struct qt_lab *lab;
    struct qt_db *db;
    struct qt_planner *before; // the rows that were there at the start; NULL without a file
    struct qt_failure *failures;
    int failure_count;
    bool host_is_named;
};

// Settles the path in the lab's settings. With `afresh`, stored failures get another chance.
bool qt_ledger_open(struct qt_ledger *ledger, struct qt_lab *lab, bool afresh);
void qt_ledger_close(struct qt_ledger *ledger);

// The task's candidates, less those that have failed.
struct qt_field qt_ledger_field(const struct qt_ledger *ledger, const struct qt_task *task);

// Whether all the task's candidates had fresh rows at the start. Times compare only within one
// race, so one missing row means racing them all.
bool qt_ledger_has(const struct qt_ledger *ledger, const struct qt_task *task);

bool qt_ledger_store(struct qt_ledger *ledger, const struct qt_task *task,
                     const struct qt_field *field);

bool qt_ledger_has_limits(struct qt_ledger *ledger, int threads);
bool qt_ledger_store_limits(struct qt_ledger *ledger, int threads, const struct qt_field *probes);
