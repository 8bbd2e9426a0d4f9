#include "db/maintain.h"
#include "db/row.h"

// Both comparisons are total orders on all that can differ, so a merge takes a maximum.
static const char merge_measurement[] =
    "INSERT " QT_INTO_MEASUREMENT
    "ON CONFLICT (machine, format, m, k, experts, threads, n, variant, revision) DO UPDATE SET "
    "(seconds, spread, samples, failure, measured_at) = (?10, ?11, ?12, ?13, ?14) "
    "WHERE (?13 IS NOT NULL, ?14, ?12, -?10, -?11, ifnull(?13, '')) > "
    "(failure IS NOT NULL, measured_at, samples, -seconds, -spread, ifnull(failure, ''))";
static const char merge_limit[] =
    "INSERT " QT_INTO_LIMIT "ON CONFLICT (machine, name, threads) DO UPDATE SET "
    "(value, measured_at) = (?4, ?5) WHERE (?5, ?4) > (measured_at, value)";

// Without an output, rows are only counted.
struct merge {
    struct qt_db *output;
    sqlite3_stmt *measurement, *limit;
    struct qt_db_totals totals;
};

static bool take_measurement(const struct qt_measurement *row, void *context,
                             struct qt_error *error) {
    struct merge *merge = context;
    merge->totals.measurements++;
    if (!merge->output)
        return true;
    qt_bind_measurement(merge->measurement, row);
    const bool ok = qt_db_step(merge->output, merge->measurement, error);
    merge->totals.changed += sqlite3_changes(merge->output->sql);
    return ok;
}

static bool take_limit(const struct qt_limit *row, void *context, struct qt_error *error) {
    const struct merge *merge = context;
    if (!merge->output)
        return true;
    qt_bind_limit(merge->limit, row);
    return qt_db_step(merge->output, merge->limit, error);
}

static bool take_name(const char *id, const char *name, const char *identity, void *context,
                      struct qt_error *error) {
    struct merge *merge = context;
    merge->totals.machines += *identity != '\0';
    return !merge->output ||
           qt_db_put_name(merge->output, id, name, *identity ? identity : NULL, error);
}

static bool take_all(struct qt_db *input, struct merge *merge, struct qt_error *error) {
    return qt_db_machines(input, take_name, merge, error) &&
           qt_db_hosts(input, take_name, merge, error) &&
           qt_db_limits(input, NULL, take_limit, merge, error) &&
           qt_db_measurements(input, NULL, take_measurement, merge, error);
}

bool qt_db_verify(struct qt_db *db, struct qt_db_totals *totals, struct qt_error *error) {
    struct merge count = {0};
    const bool ok = qt_db_check(db, error) && take_all(db, &count, error);
    *totals = count.totals;
    return ok;
}

static bool take_files(const char *output, const char *const *inputs, int count,
                       struct merge *merge, struct qt_error *error) {
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        if (qt_same_file(output, inputs[i]))
            continue;
        struct qt_db *input = qt_db_open(inputs[i], QT_DB_READ, error);
        ok = input && (merge->output || qt_db_check(input, error)) && take_all(input, merge, error);
        qt_db_close(input);
    }
    return ok;
}

bool qt_db_merge(const char *output, const char *const *inputs, int count,
                 struct qt_db_totals *totals, struct qt_error *error) {
    // A rehearsal, so that a bad input does not leave a new, empty output behind.
    struct merge merge = {0};
    if (!take_files(output, inputs, count, &merge, error))
        return false;

    struct qt_db *db = qt_db_open(output, QT_DB_CREATE, error);
    bool ok = db && qt_db_begin(db, error);
    if (ok) {
        merge = (struct merge){.output = db};
        merge.measurement = qt_db_prepare(db, merge_measurement, error);
        merge.limit = qt_db_prepare(db, merge_limit, error);
        ok = merge.measurement && merge.limit && qt_db_verify(db, totals, error) &&
             take_files(output, inputs, count, &merge, error) && qt_db_verify(db, totals, error);
        sqlite3_finalize(merge.measurement);
        sqlite3_finalize(merge.limit);
        totals->changed = merge.totals.changed;
        ok = qt_db_end(db, ok, error);
    }
    qt_db_close(db);
    return ok;
}
