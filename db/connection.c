#include "db/connection.h"

#include <string.h>

bool qt_db_refuse_foreign(const struct qt_db *db, struct qt_error *error) {
    return qt_fail(error, "%s: not a qtune database", db->path);
}

// 0 if unknown. After a failed commit, only the file remembers it.
static int system_error(struct qt_db *db) {
    int number = sqlite3_system_errno(db->sql);
    if (!number)
        sqlite3_file_control(db->sql, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
    return number;
}

bool qt_db_fail(struct qt_db *db, struct qt_error *error) {
    const int code = sqlite3_extended_errcode(db->sql);
    const char *cause = sqlite3_errmsg(db->sql);
    if (code == SQLITE_READONLY_ROLLBACK)
        return qt_fail(error, "%s: a write was interrupted, and undoing it needs write access",
                       db->path);
    switch (code & 0xff) {
    case SQLITE_NOTADB:
        return qt_db_refuse_foreign(db, error);
    case SQLITE_BUSY:
        return qt_fail(error, "%s: locked by another process", db->path);
    case SQLITE_READONLY:
        return qt_fail(error, "%s: the file or its folder is read-only", db->path);
    case SQLITE_FULL:
        return qt_fail(error, "%s: the disk is full", db->path);
    case SQLITE_CORRUPT:
    case SQLITE_ERROR: // the SQL is fixed, so the tables are not what their version says
    case SQLITE_TOOBIG:
        return qt_fail(error, "%s: corrupt database (%s)", db->path, cause);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        if (system_error(db))
            return qt_fail(error, "%s: %s (%s)", db->path, cause, strerror(system_error(db)));
        if (code == SQLITE_IOERR_WRITE)
            return qt_fail(error, "%s: cannot write its journal; is a quota used up?", db->path);
        break;
    }
    return qt_fail(error, "%s: %s", db->path, cause);
}

bool qt_db_execute(struct qt_db *db, const char *sql, struct qt_error *error) {
    return sqlite3_exec(db->sql, sql, NULL, NULL, NULL) == SQLITE_OK || qt_db_fail(db, error);
}

sqlite3_stmt *qt_db_prepare(struct qt_db *db, const char *sql, struct qt_error *error) {
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(db->sql, sql, -1, &statement, NULL) != SQLITE_OK)
        qt_db_fail(db, error);
    return statement;
}

bool qt_db_step(struct qt_db *db, sqlite3_stmt *statement, struct qt_error *error) {
    const bool ok = sqlite3_step(statement) == SQLITE_DONE || qt_db_fail(db, error);
    sqlite3_reset(statement);
    return ok;
}

bool qt_db_check(struct qt_db *db, struct qt_error *error) {
    if (db->checked)
        return true;
    sqlite3_stmt *check = qt_db_prepare(db, "PRAGMA quick_check(1)", error);
    if (!check)
        return false;
    if (sqlite3_step(check) != SQLITE_ROW)
        qt_db_fail(db, error);
    else if (sqlite3_stricmp((const char *)sqlite3_column_text(check, 0), "ok") != 0)
        qt_fail(error, "%s: corrupt database (it fails SQLite's integrity check)", db->path);
    else
        db->checked = true;
    sqlite3_finalize(check);
    return db->checked;
}

bool qt_db_begin(struct qt_db *db, struct qt_error *error) {
    return qt_db_check(db, error) && qt_db_execute(db, "BEGIN IMMEDIATE", error);
}

bool qt_db_end(struct qt_db *db, bool ok, struct qt_error *error) {
    ok = ok && qt_db_execute(db, "COMMIT", error);
    if (!ok)
        sqlite3_exec(db->sql, "ROLLBACK", NULL, NULL, NULL);
    return ok;
}
