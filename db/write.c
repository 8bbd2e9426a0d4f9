// Stores what the tuner measures. What could not be read back is never written.
#include <stdio.h>
#include <time.h>

#include "db/row.h"

enum { MAX_NOTE = 256 };

int64_t qt_db_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

// Free text, cut and cleaned.
static const char *note(const char *text, char copy[MAX_NOTE]) {
    snprintf(copy, MAX_NOTE, "%s", *text ? text : "unknown");
    return qt_make_printable(copy);
}

static bool may_store(const struct qt_db *db, const char *absurd, struct qt_error *error) {
    return !absurd || qt_fail(error, "%s: will not store an absurd %s", db->path, absurd);
}

bool qt_db_put_name(struct qt_db *db, const char *id, const char *name, const char *identity,
                    struct qt_error *error) {
    if (!may_store(db, *id && *name && (!identity || *identity) ? NULL : "name", error))
        return false;
    sqlite3_stmt *insert = qt_db_prepare(
        db,
        identity ? "INSERT INTO machine (key, name, identity) VALUES (?, ?, ?) ON CONFLICT (key) "
                   "DO UPDATE SET name = excluded.name, identity = excluded.identity "
                   "WHERE (excluded.name, excluded.identity) > (name, identity)"
                 : "INSERT INTO host (id, name) VALUES (?, ?) ON CONFLICT (id) "
                   "DO UPDATE SET name = excluded.name WHERE excluded.name > name",
        error);
    if (!insert)
        return false;
    sqlite3_bind_text(insert, 1, id, -1, SQLITE_STATIC);
    sqlite3_bind_text(insert, 2, name, -1, SQLITE_STATIC);
    if (identity)
        sqlite3_bind_text(insert, 3, identity, -1, SQLITE_STATIC);
    const bool ok = qt_db_step(db, insert, error);
    sqlite3_finalize(insert);
    return ok;
}

bool qt_db_store(struct qt_db *db, const struct qt_machine *machine,
                 const struct qt_measurement *rows, int count, struct qt_error *error) {
    if (!qt_db_begin(db, error))
        return false;
    sqlite3_stmt *insert = qt_db_prepare(db, "REPLACE " QT_INTO_MEASUREMENT, error);
    bool ok = insert && qt_db_put_name(db, machine->key, machine->name, machine->identity, error);
    const int64_t now = qt_db_now();
    for (int i = 0; ok && i < count; i++) {
        struct qt_measurement row = rows[i];
        char failure[MAX_NOTE];
        row.machine = machine->key;
        row.failure = row.failure ? note(row.failure, failure) : NULL;
        row.measured_at = row.measured_at ? row.measured_at : now;
        qt_bind_measurement(insert, &row);
        ok = may_store(db, qt_absurd_in_measurement(&row), error) && qt_db_step(db, insert, error);
    }
    sqlite3_finalize(insert);
    return qt_db_end(db, ok, error);
}

bool qt_db_store_limit(struct qt_db *db, const struct qt_machine *machine,
                       const struct qt_limit *limit, struct qt_error *error) {
    struct qt_limit row = *limit;
    row.machine = machine->key;
    row.measured_at = row.measured_at ? row.measured_at : qt_db_now();
    if (!may_store(db, qt_absurd_in_limit(&row), error) || !qt_db_begin(db, error))
        return false;
    sqlite3_stmt *insert = qt_db_prepare(db, "REPLACE " QT_INTO_LIMIT, error);
    if (insert)
        qt_bind_limit(insert, &row);
    const bool ok = insert && qt_db_step(db, insert, error) &&
                    qt_db_put_name(db, machine->key, machine->name, machine->identity, error);
    sqlite3_finalize(insert);
    return qt_db_end(db, ok, error);
}

bool qt_db_store_host(struct qt_db *db, const char *id, const char *name, struct qt_error *error) {
    char clean[MAX_NOTE];
    return qt_db_begin(db, error) &&
           qt_db_end(db, qt_db_put_name(db, id, note(name, clean), NULL, error), error);
}
