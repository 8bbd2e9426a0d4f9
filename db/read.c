// Walks over the tables. No row reaches a visitor unchecked.
#include <stdio.h>

#include "db/row.h"

struct walk {
    struct qt_db *db;
    bool (*deliver)(const struct walk *walk, sqlite3_value **values);
    union {
        qt_measurement_visitor *measurement;
        qt_limit_visitor *limit;
        qt_name_visitor *name;
    } visit;
    void *context;
    struct qt_error *error;
};

static bool accept_row(const struct walk *walk, const char *absurd) {
    return !absurd || qt_fail(walk->error, "%s: a row has an absurd %s; " QT_PRUNE_HINT,
                              walk->db->path, absurd);
}

static bool deliver_measurement(const struct walk *walk, sqlite3_value **values) {
    const struct qt_measurement row = qt_measurement_from(values);
    return accept_row(walk, qt_absurd_in_measurement(&row)) &&
           walk->visit.measurement(&row, walk->context, walk->error);
}

static bool deliver_limit(const struct walk *walk, sqlite3_value **values) {
    const struct qt_limit row = qt_limit_from(values);
    return accept_row(walk, qt_absurd_in_limit(&row)) &&
           walk->visit.limit(&row, walk->context, walk->error);
}

static bool deliver_name(const struct walk *walk, sqlite3_value **values) {
    const char *id = qt_text_from(values[0]), *name = qt_text_from(values[1]);
    const char *identity = values[2] ? qt_text_from(values[2]) : "";
    return accept_row(walk, *id && *name && (*identity || !values[2]) ? NULL : "name") &&
           walk->visit.name(id, name, identity, walk->context, walk->error);
}

// Delivers the rows of a bound statement, and finalizes it.
static bool walk_rows(const struct walk *walk, sqlite3_stmt *statement) {
    if (!statement)
        return false;
    const int columns = sqlite3_column_count(statement);
    bool ok = true;
    for (int status; ok && (status = sqlite3_step(statement)) != SQLITE_DONE;) {
        sqlite3_value *values[QT_MEASUREMENT_FIELDS] = {0};
        for (int i = 0; status == SQLITE_ROW && i < columns; i++)
            values[i] = sqlite3_column_value(statement, i);
        ok = status == SQLITE_ROW ? walk->deliver(walk, values) : qt_db_fail(walk->db, walk->error);
    }
    sqlite3_finalize(statement);
    return ok;
}

static bool walk_table(const struct walk *walk, const char *select, const char *machine,
                       const char *order) {
    char sql[512];
    snprintf(sql, sizeof sql, "SELECT %s %s ORDER BY %s", select,
             machine ? "WHERE machine = ?" : "", order);
    sqlite3_stmt *statement = qt_db_prepare(walk->db, sql, walk->error);
    if (statement && machine)
        sqlite3_bind_text(statement, 1, machine, -1, SQLITE_STATIC);
    return walk_rows(walk, statement);
}

bool qt_db_measurements(struct qt_db *db, const char *machine, qt_measurement_visitor *visit,
                        void *context, struct qt_error *error) {
    const struct walk walk = {db, deliver_measurement, {.measurement = visit}, context, error};
    return walk_table(&walk, QT_MEASUREMENT_COLUMNS " FROM measurement", machine,
                      "machine, format, m, k, experts, threads, n, variant, revision");
}

bool qt_db_limits(struct qt_db *db, const char *machine, qt_limit_visitor *visit, void *context,
                  struct qt_error *error) {
    const struct walk walk = {db, deliver_limit, {.limit = visit}, context, error};
    return walk_table(&walk, QT_LIMIT_COLUMNS " FROM machine_limit", machine,
                      "machine, name, threads");
}

bool qt_db_machines(struct qt_db *db, qt_name_visitor *visit, void *context,
                    struct qt_error *error) {
    const struct walk walk = {db, deliver_name, {.name = visit}, context, error};
    return walk_table(&walk, "key, name, identity FROM machine", NULL, "key");
}

bool qt_db_hosts(struct qt_db *db, qt_name_visitor *visit, void *context, struct qt_error *error) {
    const struct walk walk = {db, deliver_name, {.name = visit}, context, error};
    return walk_table(&walk, "id, name FROM host", NULL, "id");
}
