#include "db/connection.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "db/row.h"
#include "db/text.h"

const char *qt_db_error(const struct qt_db *db) {
    return db ? db->error : "no memory to open the database";
}

bool qt_db_fail(struct qt_db *db, const char *format, ...) {
    const int used =
        snprintf(db->error, sizeof db->error, "%.700s%s", db->path, *db->path ? ": " : "");
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(db->error + used, sizeof db->error - used, format, arguments);
    va_end(arguments);
    qt_make_printable(db->error);
    return false;
}

bool qt_db_refuse_foreign(struct qt_db *db) {
    return qt_db_fail(db, "not a qtune database");
}

// 0 if unknown. After a failed commit, only the file remembers it.
static int system_error(struct qt_db *db) {
    int number = sqlite3_system_errno(db->sql);
    if (!number)
        sqlite3_file_control(db->sql, "main", SQLITE_FCNTL_LAST_ERRNO, &number);
    return number;
}

bool qt_db_fail_as_sqlite_did(struct qt_db *db) {
    const int code = sqlite3_extended_errcode(db->sql);
    const char *cause = sqlite3_errmsg(db->sql);
    if (code == SQLITE_READONLY_ROLLBACK)
        return qt_db_fail(db, "a write was interrupted, and undoing it needs write access");
    switch (code & 0xff) {
    case SQLITE_NOTADB:
        return qt_db_refuse_foreign(db);
    case SQLITE_BUSY:
        return qt_db_fail(db, "locked by another process");
    case SQLITE_READONLY:
        return qt_db_fail(db, "the file or its folder is read-only");
    case SQLITE_FULL:
        return qt_db_fail(db, "the disk is full");
    case SQLITE_CORRUPT:
    case SQLITE_ERROR: // the SQL is fixed, so the tables are not what their version says
    case SQLITE_TOOBIG:
        return qt_db_fail(db, "corrupt database (%s)", cause);
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR:
        if (system_error(db))
            return qt_db_fail(db, "%s (%s)", cause, strerror(system_error(db)));
        if (code == SQLITE_IOERR_WRITE)
            return qt_db_fail(db, "cannot write its journal; is a quota used up?");
        break;
    }
    return qt_db_fail(db, "%s", cause);
}

bool qt_db_execute(struct qt_db *db, const char *sql) {
    return sqlite3_exec(db->sql, sql, NULL, NULL, NULL) == SQLITE_OK ||
           qt_db_fail_as_sqlite_did(db);
}

sqlite3_stmt *qt_db_statement(struct qt_db *db, const char *sql) {
    int i = 0;
    while (i < QT_DB_STATEMENTS - 1 && db->statements[i].text && db->statements[i].text != sql)
        i++;
    if (db->statements[i].text == sql)
        return db->statements[i].prepared;
    sqlite3_finalize(db->statements[i].prepared);
    const bool ok =
        sqlite3_prepare_v2(db->sql, sql, -1, &db->statements[i].prepared, NULL) == SQLITE_OK ||
        qt_db_fail_as_sqlite_did(db);
    db->statements[i].text = ok ? sql : NULL;
    return db->statements[i].prepared;
}

bool qt_db_walk(struct qt_db *db, sqlite3_stmt *statement, qt_row_taker *take, void *context) {
    if (!statement)
        return false;
    int status;
    bool ok = true;
    while (ok && (status = sqlite3_step(statement)) == SQLITE_ROW) {
        sqlite3_value *values[QT_MAX_FIELDS] = {0};
        for (int i = sqlite3_column_count(statement); i--;)
            values[i] = sqlite3_column_value(statement, i);
        ok = take(values, context);
    }
    ok = ok && (status == SQLITE_DONE || qt_db_fail_as_sqlite_did(db));
    sqlite3_reset(statement);
    return ok;
}

bool qt_db_step(struct qt_db *db, sqlite3_stmt *statement) {
    const bool ok = sqlite3_step(statement) == SQLITE_DONE || qt_db_fail_as_sqlite_did(db);
    sqlite3_reset(statement);
    return ok;
}

static int keep_integer(void *value, int count, char **texts, char **names) {
    (void)count, (void)names;
    return !texts[0] || sscanf(texts[0], "%d", (int *)value) != 1;
}

bool qt_db_integer(struct qt_db *db, const char *sql, int *value) {
    return sqlite3_exec(db->sql, sql, keep_integer, value, NULL) == SQLITE_OK ||
           qt_db_fail_as_sqlite_did(db);
}

void qt_db_disconnect(struct qt_db *db) {
    for (int i = 0; i < QT_DB_STATEMENTS; i++)
        sqlite3_finalize(db->statements[i].prepared);
    memset(db->statements, 0, sizeof db->statements);
    sqlite3_close(db->sql);
    db->sql = NULL;
}

static bool take_verdict(sqlite3_value **values, void *context) {
    struct qt_db *db = context;
    db->checked = !strcmp(qt_text_from(values[0]), "ok");
    return db->checked || qt_db_fail(db, "corrupt database (it fails SQLite's integrity check)");
}

bool qt_db_check(struct qt_db *db) {
    return db->checked ||
           qt_db_walk(db, qt_db_statement(db, "PRAGMA quick_check(1)"), take_verdict, db);
}
