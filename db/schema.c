// A released step never changes: add another. Names are text, so that new operations, formats,
// variants and limits need no step.
#include "db/schema.h"

#include <stdio.h>

#include "db/connection.h"
#include "db/version1.h"
#include "db/write.h"

static const char tables_of_version1[] =
    "CREATE TABLE machine (\n"
    "  key TEXT NOT NULL PRIMARY KEY,\n"
    "  name TEXT NOT NULL,\n"
    "  identity TEXT NOT NULL\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE host (\n"
    "  id TEXT NOT NULL PRIMARY KEY,\n"
    "  name TEXT NOT NULL\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE measurement (\n"
    "  machine TEXT NOT NULL,\n"
    "  format TEXT NOT NULL,\n"
    "  m INTEGER NOT NULL,\n"
    "  k INTEGER NOT NULL,\n"
    "  experts INTEGER NOT NULL,\n"
    "  threads INTEGER NOT NULL,\n"
    "  n INTEGER NOT NULL,\n"
    "  variant TEXT NOT NULL,\n"
    "  revision TEXT NOT NULL,\n"
    "  seconds REAL NOT NULL,\n"
    "  spread REAL NOT NULL,\n"
    "  samples INTEGER NOT NULL,\n"
    "  failure TEXT,\n"
    "  measured_at INTEGER NOT NULL,\n"
    "  PRIMARY KEY (machine, format, m, k, experts, threads, n, variant, revision)\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE machine_limit (\n"
    "  machine TEXT NOT NULL,\n"
    "  name TEXT NOT NULL,\n"
    "  threads INTEGER NOT NULL,\n"
    "  value REAL NOT NULL,\n"
    "  measured_at INTEGER NOT NULL,\n"
    "  PRIMARY KEY (machine, name, threads)\n"
    ") WITHOUT ROWID;\n";

// The index starts with the machine, so that loading takes time for its own races alone.
static const char tables_of_version2[] =
    "CREATE TABLE race (\n"
    "  id TEXT NOT NULL PRIMARY KEY,\n"
    "  machine TEXT NOT NULL,\n"
    "  operation TEXT NOT NULL,\n"
    "  dimensions TEXT NOT NULL,\n"
    "  threads INTEGER NOT NULL,\n"
    "  build TEXT NOT NULL,\n"
    "  optimized INTEGER NOT NULL,\n"
    "  host TEXT,\n"
    "  measured_at INTEGER NOT NULL,\n"
    "  busy REAL NOT NULL\n"
    ") WITHOUT ROWID;\n"
    "CREATE INDEX race_by_case ON race (machine, operation, dimensions, threads, measured_at);\n"
    "CREATE TABLE time (\n"
    "  race TEXT NOT NULL REFERENCES race ON DELETE CASCADE,\n"
    "  candidate TEXT NOT NULL,\n"
    "  revision TEXT NOT NULL,\n"
    "  seconds REAL NOT NULL,\n"
    "  spread REAL NOT NULL,\n"
    "  samples INTEGER NOT NULL,\n"
    "  failure TEXT,\n"
    "  second_seconds REAL NOT NULL DEFAULT 0,\n"
    "  PRIMARY KEY (race, candidate, revision)\n"
    ") WITHOUT ROWID;\n"
    "CREATE TABLE finding (\n"
    "  machine TEXT NOT NULL,\n"
    "  kind TEXT NOT NULL,\n"
    "  subject TEXT NOT NULL,\n"
    "  revision TEXT NOT NULL,\n"
    "  note TEXT NOT NULL,\n"
    "  figures TEXT NOT NULL,\n"
    "  measured_at INTEGER NOT NULL,\n"
    "  PRIMARY KEY (machine, kind, subject)\n"
    ") WITHOUT ROWID;\n";

static bool to_version1(struct qt_db *db) {
    return qt_db_execute(db, tables_of_version1);
}

static bool add_race(const struct qt_db_race *race, void *db) {
    return qt_db_add_race(db, race, &(int64_t){0});
}

static bool to_version2(struct qt_db *db) {
    return qt_db_execute(db, tables_of_version2) && qt_version1_move_absurd(db) &&
           qt_version1_races(db, NULL, add_race, db) && qt_db_execute(db, "DROP TABLE measurement");
}

// Step i takes a file from version i to version i + 1.
static bool (*const steps[QT_DB_VERSION])(struct qt_db *db) = {to_version1, to_version2};

bool qt_db_read_version(struct qt_db *db) {
    int application, objects;
    if (!qt_db_integer(db, "PRAGMA application_id", &application) ||
        !qt_db_integer(db, "PRAGMA user_version", &db->version))
        return false;
    if (application == QT_APPLICATION_ID && db->version > QT_DB_VERSION)
        return qt_db_fail(db, "format version %d is newer than this qtune's %d; upgrade qtune",
                          db->version, QT_DB_VERSION);
    if (application == QT_APPLICATION_ID && db->version > 0)
        return true;
    return qt_db_integer(db, "SELECT count(*) FROM sqlite_master", &objects) &&
           ((!application && !db->version && !objects) || qt_db_refuse_foreign(db));
}

int qt_db_version(const struct qt_db *db) {
    return db->version ? db->version : QT_DB_VERSION;
}

// Another process may have migrated the file since it was opened.
bool qt_db_begin(struct qt_db *db) {
    return qt_db_check(db) && qt_db_execute(db, "BEGIN IMMEDIATE") && qt_db_read_version(db);
}

bool qt_db_migrate(struct qt_db *db) {
    if (db->version == QT_DB_VERSION)
        return true;
    for (; db->version < QT_DB_VERSION; db->version++)
        if (!steps[db->version](db))
            return false;
    char stamp[96];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             QT_APPLICATION_ID, QT_DB_VERSION);
    return qt_db_execute(db, stamp);
}

bool qt_db_end(struct qt_db *db, bool ok) {
    ok = ok && qt_db_execute(db, "COMMIT");
    if (!ok)
        sqlite3_exec(db->sql, "ROLLBACK", NULL, NULL, NULL);
    return ok;
}
