// Opening a file: recognising it, and refusing what is no database of ours.
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/connection.h"
#include "db/schema.h"

enum { PEEK_WAIT_MS = 400, WAIT_MS = 10000, MAX_VALUE_BYTES = 1 << 16 };
enum { URI_SIZE = 3 * PATH_MAX + 64 };

// A file is data: whatever views, triggers or virtual tables it holds must not run.
static bool connect_to(struct qt_db *db, const char *name, int flags, int wait_ms) {
    if (sqlite3_open_v2(name, &db->sql, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return qt_db_fail_as_sqlite_did(db);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_ENABLE_FKEY, 1, NULL);
    sqlite3_drop_modules(db->sql, NULL);
    sqlite3_limit(db->sql, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_busy_timeout(db->sql, wait_ms);
    return true;
}

static bool move_to_memory(struct qt_db *db) {
    sqlite3 *file = db->sql;
    bool ok = connect_to(db, ":memory:", SQLITE_OPEN_READWRITE, 0);
    if (ok) {
        sqlite3_backup *copy = sqlite3_backup_init(db->sql, "main", file, "main");
        if (copy)
            sqlite3_backup_step(copy, -1);
        ok = (sqlite3_backup_finish(copy) == SQLITE_OK && copy) || qt_db_fail_as_sqlite_did(db);
    }
    sqlite3_close(file);
    return ok;
}

// SQLite could make the file, but would then blame any failure on its absence.
static bool make_file(struct qt_db *db) {
    const char *path = db->path;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(folder, F_OK) && mkdir(folder, 0777) && errno != EEXIST)
            return qt_db_fail(db, "cannot make its folder: %s", strerror(errno));
    }
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0)
        close(file);
    return file >= 0 || errno == EEXIST || qt_db_fail(db, "%s", strerror(errno));
}

static bool check_path(struct qt_db *db, enum qt_db_mode mode) {
    struct stat file;
    if (!*db->path)
        return qt_db_fail(db, "the database's name is empty");
    if (stat(db->path, &file)) {
        if (errno != ENOENT || mode != QT_DB_CREATE)
            return qt_db_fail(db, "%s", strerror(errno));
        return make_file(db);
    }
    if (!S_ISREG(file.st_mode))
        return qt_db_fail(db, "%s",
                          S_ISDIR(file.st_mode) ? strerror(EISDIR) : "not a regular file");
    return file.st_size != 1 || qt_db_refuse_foreign(db); // SQLite takes one byte for none
}

// Closing a descriptor of our own would drop all of this process's locks on the file.
static sqlite3_file *open_file_of(struct qt_db *db) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(db->sql, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    return file;
}

// This comes before SQLite looks, since that would replay the journal of another program's file.
static bool check_header(struct qt_db *db, bool *is_wal) {
    static const char magic[16] = "SQLite format 3";
    enum { WRITE_VERSION_AT = 18, WAL_VERSION = 2, APPLICATION_ID_AT = 68 };
    unsigned char header[100] = {0};
    sqlite3_file *file = open_file_of(db);
    if (file->pMethods->xRead(file, header, sizeof header, 0) ||
        memcmp(header, magic, sizeof magic) != 0)
        return true; // SQLite will tell an empty file from a bad one
    uint32_t application;
    memcpy(&application, header + APPLICATION_ID_AT, sizeof application);
    *is_wal = header[WRITE_VERSION_AT] == WAL_VERSION;
    return be32toh(application) == QT_APPLICATION_ID || qt_db_refuse_foreign(db);
}

// SQLite notices missing pages, but pads the last one with zeros.
static bool check_length(struct qt_db *db) {
    sqlite3_file *file = open_file_of(db);
    sqlite3_int64 bytes = 0;
    int page_bytes;
    file->pMethods->xFileSize(file, &bytes);
    return qt_db_integer(db, "PRAGMA page_size", &page_bytes) &&
           (bytes % page_bytes == 0 || qt_db_fail(db, "corrupt database (it ends within a page)"));
}

// The URI of the file, in which no character of its name has a meaning.
static void write_uri(const char *path, const char *parameters, char uri[URI_SIZE]) {
    char *at = stpcpy(uri, *path == '/' ? "file://" : "file:./");
    for (const char *end = path + strnlen(path, PATH_MAX); path < end; path++)
        at += sprintf(at, strchr("%?#", *path) ? "%%%02x" : "%c", *path);
    sprintf(at, "?%s", parameters);
}

static bool connect_to_file(struct qt_db *db, const char *parameters, int flags, int wait_ms) {
    char uri[URI_SIZE];
    write_uri(db->path, parameters, uri);
    qt_db_disconnect(db);
    return connect_to(db, uri, flags | SQLITE_OPEN_URI, wait_ms);
}

static bool has_companion(struct qt_db *db, const char *ending) {
    char path[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s%s", sqlite3_db_filename(db->sql, "main"), ending);
    return !access(path, F_OK);
}

// Left to itself, SQLite makes a log and an index of it beside a file in WAL mode, even to read it.
// With both there, another program has the file open, and SQLite must share them as usual.
static bool reconnect_to_wal(struct qt_db *db, int wait_ms) {
    if (!has_companion(db, "-wal"))
        return connect_to_file(db, "immutable=1", SQLITE_OPEN_READONLY, wait_ms);
    if (has_companion(db, "-shm"))
        return true;
    // A log alone has been copied, or left by a crash. Without locks its index can be in memory.
    if (!connect_to_file(db, "vfs=unix-none", SQLITE_OPEN_READONLY, wait_ms))
        return false;
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return qt_db_execute(db, "PRAGMA locking_mode = EXCLUSIVE");
}

// Leaves a read transaction open.
static bool recognise(struct qt_db *db, int flags, int wait_ms) {
    const bool reads = flags == SQLITE_OPEN_READONLY;
    bool is_wal = false;
    if (connect_to_file(db, "", flags, wait_ms) && check_header(db, &is_wal) &&
        (!is_wal || !reads || reconnect_to_wal(db, wait_ms)) && qt_db_execute(db, "BEGIN") &&
        qt_db_read_version(db))
        return check_length(db);
    // A writer was killed. SQLite undoes its half-done commit, but only if it may write.
    return reads && sqlite3_extended_errcode(db->sql) == SQLITE_READONLY_ROLLBACK &&
           recognise(db, SQLITE_OPEN_READWRITE, wait_ms);
}

static bool open_file(struct qt_db *db, enum qt_db_mode mode) {
    const bool writes = mode == QT_DB_UPDATE || mode == QT_DB_CREATE;
    if (!check_path(db, mode) ||
        !recognise(db, writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY,
                   mode == QT_DB_PEEK ? PEEK_WAIT_MS : WAIT_MS))
        return false;
    // A reader keeps its lock, so that it waits only once and no migration changes its tables.
    if (!writes)
        return mode != QT_DB_COPY || move_to_memory(db);
    if (!qt_db_execute(db, "COMMIT"))
        return false;
    if (sqlite3_db_readonly(db->sql, "main"))
        return qt_db_fail(db, "the file is read-only");
    // If someone has turned on WAL, new rows would lie in a second file that nobody ships.
    return qt_db_execute(db, "PRAGMA journal_mode = DELETE") &&
           (db->version || qt_db_end(db, qt_db_begin(db) && qt_db_migrate(db)));
}

bool qt_db_open(const char *path, enum qt_db_mode mode, struct qt_db **db) {
    const size_t path_bytes = strlen(path) + 1;
    *db = calloc(1, sizeof **db + path_bytes);
    if (!*db)
        return false;
    memcpy((*db)->path, path, path_bytes);
    return open_file(*db, mode);
}

void qt_db_close(struct qt_db *db) {
    if (db)
        qt_db_disconnect(db);
    free(db);
}
