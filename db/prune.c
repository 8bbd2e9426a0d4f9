#include "db/maintain.h"
#include "db/row.h"

// First, so that no absurd row supersedes a sound one.
static const char remove_absurd[] =
    "DELETE FROM measurement WHERE is_absurd_measurement(" QT_MEASUREMENT_COLUMNS ")";

static const char remove_measurements[] =
    "DELETE FROM measurement AS a WHERE drops_measurement(" QT_MEASUREMENT_COLUMNS ", EXISTS ("
    "SELECT 1 FROM measurement AS b WHERE b.measured_at > a.measured_at AND "
    "(b.machine, b.format, b.m, b.k, b.experts, b.threads, b.n, b.variant) = "
    "(a.machine, a.format, a.m, a.k, a.experts, a.threads, a.n, a.variant)))";

static const char remove_the_rest[] =
    "DELETE FROM machine_limit WHERE is_absurd_limit(" QT_LIMIT_COLUMNS ") "
    "OR machine NOT IN (SELECT machine FROM measurement);"
    "DELETE FROM machine WHERE has_absurd_text(key, name, identity) "
    "OR key NOT IN (SELECT machine FROM measurement);"
    "DELETE FROM host WHERE has_absurd_text(id, name) "
    "OR id NOT IN (SELECT revision FROM measurement)";

static void drops_measurement(sqlite3_context *call, int count, sqlite3_value **values) {
    const struct qt_pruning *pruning = sqlite3_user_data(call);
    const struct qt_measurement row = qt_measurement_from(values);
    const bool superseded = sqlite3_value_int(values[count - 1]);
    sqlite3_result_int(call, pruning->drops(&row, superseded, pruning->context));
}

static void is_absurd_measurement(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_measurement row = qt_measurement_from(values);
    sqlite3_result_int(call, qt_absurd_in_measurement(&row) != NULL);
}

static void is_absurd_limit(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_limit row = qt_limit_from(values);
    sqlite3_result_int(call, qt_absurd_in_limit(&row) != NULL);
}

static void has_absurd_text(sqlite3_context *call, int count, sqlite3_value **values) {
    bool absurd = false;
    for (int i = 0; i < count; i++)
        absurd |= !*qt_text_from(values[i]);
    sqlite3_result_int(call, absurd);
}

static bool define(struct qt_db *db, const char *name, int arguments,
                   void (*function)(sqlite3_context *, int, sqlite3_value **),
                   const struct qt_pruning *pruning, struct qt_error *error) {
    return sqlite3_create_function(db->sql, name, arguments, SQLITE_UTF8 | SQLITE_DIRECTONLY,
                                   (void *)pruning, function, NULL, NULL) == SQLITE_OK ||
           qt_db_fail(db, error);
}

bool qt_db_prune(struct qt_db *db, const struct qt_pruning *pruning, struct qt_db_totals *totals,
                 struct qt_error *error) {
    if (!define(db, "drops_measurement", QT_MEASUREMENT_FIELDS + 1, drops_measurement, pruning,
                error) ||
        !define(db, "is_absurd_measurement", QT_MEASUREMENT_FIELDS, is_absurd_measurement, NULL,
                error) ||
        !define(db, "is_absurd_limit", QT_LIMIT_FIELDS, is_absurd_limit, NULL, error) ||
        !define(db, "has_absurd_text", -1, has_absurd_text, NULL, error) || !qt_db_begin(db, error))
        return false;
    const int before = sqlite3_total_changes(db->sql);
    bool ok =
        qt_db_execute(db, remove_absurd, error) && qt_db_execute(db, remove_measurements, error);
    const int removed = sqlite3_total_changes(db->sql) - before;
    ok = ok && qt_db_execute(db, remove_the_rest, error) && qt_db_verify(db, totals, error);
    totals->changed = removed;
    if (!qt_db_end(db, ok, error))
        return false;
    if (removed) // without room or a lock for this, the free pages wait for later rows
        sqlite3_exec(db->sql, "VACUUM", NULL, NULL, NULL);
    return true;
}
