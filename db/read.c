// Walks over the tables. No row reaches a visitor unchecked.
#include <stdio.h>

#include "db/row.h"
#include "db/version1.h"

struct walk {
    struct qt_db *db;
    union {
        qt_race_visitor *race;
        qt_limit_visitor *limit;
        qt_finding_visitor *finding;
        qt_name_visitor *name;
    } visit;
    void *context;
    struct qt_time_list list; // of the race at hand
};

static bool take_time(sqlite3_value **values, void *context) {
    struct walk *walk = context;
    const struct qt_db_time time = qt_time_from(values);
    return qt_db_accept(walk->db, qt_absurd_in_time(&time)) &&
           qt_time_list_add(walk->db, &walk->list, &time);
}

static bool take_race(sqlite3_value **values, void *context) {
    struct walk *walk = context;
    struct qt_db_race race = qt_race_from(values);
    sqlite3_stmt *times =
        qt_db_statement(walk->db, "SELECT " QT_TIME_COLUMNS
                                  " FROM time WHERE race = ? ORDER BY candidate, revision");
    if (!times || !qt_db_accept(walk->db, qt_absurd_in_race(&race)))
        return false;
    sqlite3_bind_value(times, 1, values[QT_RACE_FIELDS]);
    qt_time_list_clear(&walk->list);
    if (!qt_db_walk(walk->db, times, take_time, walk))
        return false;
    race.times = walk->list.times;
    race.time_count = walk->list.count;
    return !race.time_count || walk->visit.race(&race, walk->context);
}

// A text that sorts cases as people expect: by format, sizes, threads, and then the last size.
static void case_order(sqlite3_context *call, int count, sqlite3_value **values) {
    (void)count;
    const struct qt_db_race race = qt_race_from(values);
    char key[QT_MAX_DIMENSIONS_TEXT];
    int used = snprintf(key, sizeof key, "%.*s", QT_MAX_TEXT, race.size_count ? race.format : "");
    for (int i = 0; i < race.size_count; i++)
        used +=
            snprintf(key + used, sizeof key - used, " %010d %010lld",
                     i + 1 == race.size_count ? race.threads : 0, (long long)race.sizes[i].value);
    sqlite3_result_text(call, key, -1, SQLITE_TRANSIENT);
}

bool qt_db_races(struct qt_db *db, const char *machine, qt_race_visitor *visit, void *context) {
    if (db->version < 2)
        return !db->version || qt_version1_races(db, machine, visit, context);
#define RACES(where, order)                                                                        \
    "SELECT " QT_RACE_COLUMNS ", id FROM race " where " ORDER BY machine, operation, " order       \
    "dimensions, threads, measured_at, id"
    struct walk walk = {db, {.race = visit}, .context = context};
    // One machine's races come in the order of the index, which needs no sorting.
    const bool ok =
        (machine || qt_db_define(db, "case_order", case_order, NULL)) &&
        qt_db_walk(db,
                   qt_db_select(db, machine, RACES("", "case_order(" QT_RACE_COLUMNS "), "),
                                RACES("WHERE machine = ?", "")),
                   take_race, &walk);
    qt_time_list_free(&walk.list);
    return ok;
}

static bool take_limit(sqlite3_value **values, void *context) {
    const struct walk *walk = context;
    const struct qt_db_limit limit = qt_limit_from(values);
    return qt_db_accept(walk->db, qt_absurd_in_limit(&limit)) &&
           walk->visit.limit(&limit, walk->context);
}

bool qt_db_limits(struct qt_db *db, const char *machine, qt_limit_visitor *visit, void *context) {
#define LIMITS(where)                                                                              \
    "SELECT " QT_LIMIT_COLUMNS " FROM machine_limit " where " ORDER BY machine, name, threads"
    return !db->version ||
           qt_db_walk(db, qt_db_select(db, machine, LIMITS(""), LIMITS("WHERE machine = ?")),
                      take_limit, &(struct walk){db, {.limit = visit}, .context = context});
}

static bool take_finding(sqlite3_value **values, void *context) {
    const struct walk *walk = context;
    const struct qt_db_finding finding = qt_finding_from(values);
    return qt_db_accept(walk->db, qt_absurd_in_finding(&finding)) &&
           walk->visit.finding(&finding, walk->context);
}

bool qt_db_findings(struct qt_db *db, const char *machine, qt_finding_visitor *visit,
                    void *context) {
#define FINDINGS(where)                                                                            \
    "SELECT " QT_FINDING_COLUMNS " FROM finding " where " ORDER BY machine, kind, subject"
    return db->version < 2 ||
           qt_db_walk(db, qt_db_select(db, machine, FINDINGS(""), FINDINGS("WHERE machine = ?")),
                      take_finding, &(struct walk){db, {.finding = visit}, .context = context});
}

static bool take_name(sqlite3_value **values, void *context) {
    const struct walk *walk = context;
    const struct qt_db_name name = {qt_text_from(values[0]), qt_text_from(values[1]),
                                    values[2] ? qt_text_from(values[2]) : NULL};
    return qt_db_accept(walk->db, qt_absurd_in_name(&name)) &&
           walk->visit.name(&name, walk->context);
}

static bool walk_names(struct qt_db *db, const char *sql, qt_name_visitor *visit, void *context) {
    return !db->version || qt_db_walk(db, qt_db_statement(db, sql), take_name,
                                      &(struct walk){db, {.name = visit}, .context = context});
}

bool qt_db_machines(struct qt_db *db, qt_name_visitor *visit, void *context) {
    return walk_names(db, "SELECT key, name, identity FROM machine ORDER BY key", visit, context);
}

bool qt_db_hosts(struct qt_db *db, qt_name_visitor *visit, void *context) {
    return walk_names(db, "SELECT id, name FROM host ORDER BY id", visit, context);
}
