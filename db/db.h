// The tuning database. docs/database.md describes the file.
#pragma once

#include <limits.h>
#include <stddef.h>

#include "db/machine.h"

// One candidate's time for one product. All but the last five fields are the row's key, so rows
// of several revisions and hosts stand side by side.
struct qt_measurement {
    const char *machine; // its key
    const char *format;  // as qt_formats spells it
    int64_t m, k;        // of one matrix, so of one expert
    bool experts;
    int threads;
    int64_t n;            // columns; for experts, columns per expert
    const char *variant;  // a variant's name, or a handoff's
    const char *revision; // qt_variant_revision(); for a handoff, the host's qt_file_id

    double seconds;      // the median for one whole m by k matrix; 0 if it failed
    double spread;       // the median absolute deviation, as a share of the median
    int samples;         // 0 if it failed
    const char *failure; // NULL, or what went wrong, such as "wrong result"
    int64_t measured_at; // as from qt_db_now; 0 stores the present
};

// Microseconds of Unix time. So fine a stamp tells one race's rows from those of a like machine
// that tuned in the same second, and a merge keeps them together.
int64_t qt_db_now(void);

#define QT_LIMIT_INT8 "int8_ops_per_second" // a multiply-add is two
#define QT_LIMIT_READ "read_bytes_per_second"

// What the machine can do at best.
struct qt_limit {
    const char *machine;
    const char *name;
    int threads;
    double value;
    int64_t measured_at; // 0 stores the present
};

#define QT_PRUNE_HINT "`qtune db prune` removes such rows"

enum qt_db_mode {
    QT_DB_PEEK,   // read-only; gives up on a lock within half a second
    QT_DB_READ,   // read-only; waits some seconds for a lock
    QT_DB_COPY,   // the same, into memory: a steady view that holds up no writer
    QT_DB_UPDATE, // brings an older file up to date
    QT_DB_CREATE, // the same, and makes the file and its folders if need be
};

struct qt_db;

// Every error names the file and the cause. A file that is refused is left as it was.
struct qt_db *qt_db_open(const char *path, enum qt_db_mode mode, struct qt_error *error);
void qt_db_close(struct qt_db *db); // takes NULL; never use or close one across fork

// Where to write when no file is named: $XDG_DATA_HOME/qtune/tuning.db. False without a home.
bool qt_db_user_path(char path[PATH_MAX]);
// Read when the user's file is absent or has no rows for this machine.
#ifndef QT_DB_SYSTEM_PATH
#define QT_DB_SYSTEM_PATH "/var/lib/qtune/tuning.db"
#endif

// Each is one transaction that replaces rows with the same key. The rows' `machine` is ignored.
// Store every candidate that was timed, early losers too: the planner compares within one n.
bool qt_db_store(struct qt_db *db, const struct qt_machine *machine,
                 const struct qt_measurement *rows, int count, struct qt_error *error);
bool qt_db_store_limit(struct qt_db *db, const struct qt_machine *machine,
                       const struct qt_limit *limit, struct qt_error *error);
// Says what a host's id stands for, such as "ggml 0.9.11 (libggml-cpu-haswell.so)".
bool qt_db_store_host(struct qt_db *db, const char *id, const char *name, struct qt_error *error);

// Visitors get checked rows in order of key, whose strings last only for the call. One that
// returns false, with the error set, ends the walk. A NULL `machine` stands for all.
typedef bool qt_measurement_visitor(const struct qt_measurement *row, void *context,
                                    struct qt_error *error);
typedef bool qt_limit_visitor(const struct qt_limit *row, void *context, struct qt_error *error);
// A machine or a host. A host's `identity` is "".
typedef bool qt_name_visitor(const char *id, const char *name, const char *identity, void *context,
                             struct qt_error *error);

bool qt_db_measurements(struct qt_db *db, const char *machine, qt_measurement_visitor *visit,
                        void *context, struct qt_error *error);
bool qt_db_limits(struct qt_db *db, const char *machine, qt_limit_visitor *visit, void *context,
                  struct qt_error *error);
bool qt_db_machines(struct qt_db *db, qt_name_visitor *visit, void *context,
                    struct qt_error *error);
bool qt_db_hosts(struct qt_db *db, qt_name_visitor *visit, void *context, struct qt_error *error);
