#include "db/maintain.h"
#include "db/row.h"
#include "db/schema.h"
#include "db/version1.h"
#include "db/write.h"

// These go first, so that no absurd row supersedes a sound one.
static const char remove_absurd[] = "DELETE FROM race WHERE is_absurd_race(" QT_RACE_COLUMNS ");"
                                    "DELETE FROM time WHERE is_absurd_time(" QT_TIME_COLUMNS ") "
                                    "OR race NOT IN (SELECT id FROM race)";

static const char remove_chosen[] =
    "DELETE FROM time WHERE (race, candidate, revision) IN ("
    "SELECT race, candidate, revision FROM race AS x JOIN time AS t ON t.race = x.id "
    "WHERE drops(" QT_RACE_COLUMNS ", " QT_TIME_COLUMNS ", EXISTS ("
    "SELECT 1 FROM race AS y JOIN time AS u ON u.race = y.id WHERE "
    "(y.machine, y.operation, y.dimensions, y.threads, u.candidate) = "
    "(x.machine, x.operation, x.dimensions, x.threads, t.candidate) AND "
    "y.measured_at > x.measured_at AND y.optimized >= x.optimized)))";

static const char remove_the_rest[] =
    "DELETE FROM race WHERE id NOT IN (SELECT race FROM time);"
    "DELETE FROM machine_limit WHERE is_absurd_limit(" QT_LIMIT_COLUMNS ") "
    "OR machine NOT IN (SELECT machine FROM race);"
    "DELETE FROM finding WHERE is_absurd_finding(" QT_FINDING_COLUMNS ") "
    "OR machine NOT IN (SELECT machine FROM race);"
    "DELETE FROM machine WHERE has_absurd_text(key, name, identity) "
    "OR key NOT IN (SELECT machine FROM race);"
    "DELETE FROM host WHERE has_absurd_text(id, name) OR id NOT IN (SELECT revision FROM time)";

static void drops(sqlite3_context *call, int count, sqlite3_value **values) {
    const struct qt_pruning *pruning = sqlite3_user_data(call);
    const struct qt_db_time time = qt_time_from(values + QT_RACE_FIELDS);
    struct qt_db_race race = qt_race_from(values);
    race.times = &time;
    race.time_count = 1;
    const bool superseded = sqlite3_value_int(values[count - 1]);
    sqlite3_result_int(call, pruning->drops(&race, superseded, pruning->context));
}

static void is_absurd_race(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_db_race race = qt_race_from(values);
    sqlite3_result_int(call, qt_absurd_in_race(&race) != NULL);
}

static void is_absurd_time(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_db_time time = qt_time_from(values);
    sqlite3_result_int(call, qt_absurd_in_time(&time) != NULL);
}

static void is_absurd_limit(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_db_limit limit = qt_limit_from(values);
    sqlite3_result_int(call, qt_absurd_in_limit(&limit) != NULL);
}

static void is_absurd_finding(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_db_finding finding = qt_finding_from(values);
    sqlite3_result_int(call, qt_absurd_in_finding(&finding) != NULL);
}

static void has_absurd_text(sqlite3_context *call, int count, sqlite3_value **values) {
    bool absurd = false;
    for (int i = 0; i < count; i++)
        absurd |= !*qt_text_from(values[i]);
    sqlite3_result_int(call, absurd);
}

static bool define_functions(struct qt_db *db, const struct qt_pruning *pruning) {
    return qt_db_define(db, "drops", drops, pruning) &&
           qt_db_define(db, "is_absurd_race", is_absurd_race, NULL) &&
           qt_db_define(db, "is_absurd_time", is_absurd_time, NULL) &&
           qt_db_define(db, "is_absurd_limit", is_absurd_limit, NULL) &&
           qt_db_define(db, "is_absurd_finding", is_absurd_finding, NULL) &&
           qt_db_define(db, "has_absurd_text", has_absurd_text, NULL);
}

static bool count_times(struct qt_db *db, int *count) {
    *count = 0;
    return !db->version || qt_db_integer(db,
                                         db->version == 1 ? "SELECT count(*) FROM measurement"
                                                          : "SELECT count(*) FROM time",
                                         count);
}

bool qt_db_prune(struct qt_db *db, const struct qt_pruning *pruning, struct qt_db_totals *totals) {
    int before = 0;
    *totals = (struct qt_db_totals){0};
    const bool ok = qt_db_begin(db) && define_functions(db, pruning) && count_times(db, &before) &&
                    (db->version != 1 || qt_version1_remove_absurd(db)) && qt_db_migrate(db) &&
                    qt_db_execute(db, remove_absurd) && qt_db_execute(db, remove_chosen) &&
                    qt_db_remove_replaced(db) && qt_db_execute(db, remove_the_rest) &&
                    qt_db_verify(db, totals);
    totals->changed = before - totals->times;
    if (!qt_db_end(db, ok))
        return false;
    if (totals->changed) // without room or a lock for this, the free pages wait for later rows
        sqlite3_exec(db->sql, "VACUUM", NULL, NULL, NULL);
    return true;
}
