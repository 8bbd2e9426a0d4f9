// Opening a file: recognising it and migrating it.
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/connection.h"
#include "db/schema.h"

enum { PEEK_WAIT_MS = 400, WAIT_MS = 10000, MAX_VALUE_BYTES = 1 << 16 };

static bool read_integer(struct qt_db *db, const char *sql, int *value, struct qt_error *error) {
    sqlite3_stmt *statement = qt_db_prepare(db, sql, error);
    if (!statement)
        return false;
    const bool ok = sqlite3_step(statement) == SQLITE_ROW || qt_db_fail(db, error);
    *value = ok ? sqlite3_column_int(statement, 0) : 0; // asking would lose the extended error code
    sqlite3_finalize(statement);
    return ok;
}

// Within a transaction, so that another process cannot create the tables between the questions.
static bool read_version(struct qt_db *db, const struct qt_schema *schema, int *version,
                         struct qt_error *error) {
    int application, objects;
    if (!read_integer(db, "PRAGMA application_id", &application, error) ||
        !read_integer(db, "PRAGMA user_version", version, error))
        return false;
    if (application == QT_APPLICATION_ID && *version > schema->version)
        return qt_fail(error, "%s: format version %d is newer than this qtune's %d; upgrade qtune",
                       db->path, *version, schema->version);
    if (application == QT_APPLICATION_ID && *version > 0)
        return true;
    if (!read_integer(db, "SELECT count(*) FROM sqlite_master", &objects, error))
        return false;
    return (!application && !*version && !objects) || qt_db_refuse_foreign(db, error);
}

static bool migrate(struct qt_db *db, const struct qt_schema *schema, struct qt_error *error) {
    if (!qt_db_begin(db, error))
        return false;
    int version = 0;
    bool ok = read_version(db, schema, &version, error); // another process may have been first
    for (; ok && version < schema->version; version++)
        ok = qt_db_execute(db, schema->steps[version], error);
    char stamp[96];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             QT_APPLICATION_ID, schema->version);
    return qt_db_end(db, ok && qt_db_execute(db, stamp, error), error);
}

// A file is data: whatever views, triggers or virtual tables it holds must not run.
static bool connect_to(struct qt_db *db, const char *name, int flags, int wait_ms,
                       struct qt_error *error) {
    if (sqlite3_open_v2(name, &db->sql, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return qt_db_fail(db, error);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db->sql, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_drop_modules(db->sql, NULL);
    sqlite3_limit(db->sql, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_busy_timeout(db->sql, wait_ms);
    return true;
}

static bool move_to_memory(struct qt_db *db, struct qt_error *error) {
    sqlite3 *file = db->sql;
    bool ok = connect_to(db, ":memory:", SQLITE_OPEN_READWRITE, 0, error);
    if (ok) {
        sqlite3_backup *copy = sqlite3_backup_init(db->sql, "main", file, "main");
        if (copy)
            sqlite3_backup_step(copy, -1);
        ok = (sqlite3_backup_finish(copy) == SQLITE_OK && copy) || qt_db_fail(db, error);
    }
    sqlite3_close(file);
    return ok;
}

// SQLite could make the file, but would then blame any failure on its absence.
static bool make_file(const char *path, struct qt_error *error) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (access(folder, F_OK) && mkdir(folder, 0777) && errno != EEXIST)
            return qt_fail(error, "%s: cannot make its folder: %s", path, strerror(errno));
    }
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0)
        close(file);
    return file >= 0 || errno == EEXIST || qt_fail(error, "%s: %s", path, strerror(errno));
}

static bool check_path(struct qt_db *db, enum qt_db_mode mode, struct qt_error *error) {
    struct stat file;
    if (!*db->path)
        return qt_fail(error, "the database's name is empty");
    if (stat(db->path, &file)) {
        if (errno != ENOENT || mode != QT_DB_CREATE)
            return qt_fail(error, "%s: %s", db->path, strerror(errno));
        return make_file(db->path, error);
    }
    if (!S_ISREG(file.st_mode))
        return qt_fail(error, "%s: %s", db->path,
                       S_ISDIR(file.st_mode) ? strerror(EISDIR) : "not a regular file");
    return file.st_size != 1 || qt_db_refuse_foreign(db, error); // SQLite takes one byte for none
}

// Closing a descriptor of our own would drop all of this process's locks on the file.
static sqlite3_file *open_file_of(struct qt_db *db) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(db->sql, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    return file;
}

// Before SQLite looks: it would replay another program's journal, or leave a WAL's files beside it.
static bool check_header(struct qt_db *db, bool *is_wal, struct qt_error *error) {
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
    return be32toh(application) == QT_APPLICATION_ID || qt_db_refuse_foreign(db, error);
}

// SQLite notices missing pages, but pads the last one with zeros.
static bool check_length(struct qt_db *db, struct qt_error *error) {
    sqlite3_file *file = open_file_of(db);
    sqlite3_int64 bytes = 0;
    int page_bytes;
    file->pMethods->xFileSize(file, &bytes);
    return read_integer(db, "PRAGMA page_size", &page_bytes, error) &&
           (bytes % page_bytes == 0 ||
            qt_fail(error, "%s: corrupt database (it ends within a page)", db->path));
}

// Leaves a read transaction open.
static bool recognise(struct qt_db *db, const struct qt_schema *schema, int flags, int wait_ms,
                      int *version, struct qt_error *error) {
    // With "./" before them, ":memory:" and "file:x" are names like any other.
    char name[PATH_MAX + 2];
    snprintf(name, sizeof name, "%s%s", *db->path == '/' ? "" : "./", db->path);
    bool is_wal = false;
    if (connect_to(db, name, flags, wait_ms, error) && check_header(db, &is_wal, error) &&
        qt_db_execute(db, "BEGIN", error) && read_version(db, schema, version, error))
        return check_length(db, error);

    const int code = sqlite3_extended_errcode(db->sql);
    if (is_wal && ((code & 0xff) == SQLITE_CANTOPEN || (code & 0xff) == SQLITE_READONLY))
        return qt_fail(error,
                       "%s: it was put in WAL mode, which needs a writable folder; "
                       "`qtune db prune` in one puts it back",
                       db->path);
    // A writer was killed. SQLite undoes its half-done commit, but only if it may write.
    if (flags != SQLITE_OPEN_READONLY || code != SQLITE_READONLY_ROLLBACK)
        return false;
    sqlite3_close(db->sql);
    return recognise(db, schema, SQLITE_OPEN_READWRITE, wait_ms, version, error);
}

static bool open_file(struct qt_db *db, const struct qt_schema *schema, enum qt_db_mode mode,
                      struct qt_error *error) {
    const bool writes = mode == QT_DB_UPDATE || mode == QT_DB_CREATE;
    const int flags = (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY) |
                      (mode == QT_DB_CREATE ? SQLITE_OPEN_CREATE : 0);
    int version = 0;
    if (!check_path(db, mode, error) ||
        !recognise(db, schema, flags, mode == QT_DB_PEEK ? PEEK_WAIT_MS : WAIT_MS, &version, error))
        return false;
    const bool current = version == schema->version;
    if (mode == QT_DB_COPY || (!current && !writes))
        return move_to_memory(db, error) && (current || migrate(db, schema, error));
    // A peek keeps its read lock until it closes, so that it waits only once.
    if (mode == QT_DB_PEEK)
        return true;
    if (!qt_db_execute(db, "COMMIT", error))
        return false;
    if (!writes)
        return true;
    if (sqlite3_db_readonly(db->sql, "main"))
        return qt_fail(error, "%s: the file is read-only", db->path);
    // If someone has turned on WAL, new rows would lie in a second file that nobody ships.
    return qt_db_execute(db, "PRAGMA journal_mode = DELETE", error) &&
           (current || migrate(db, schema, error));
}

struct qt_db *qt_db_open_as(const struct qt_schema *schema, const char *path, enum qt_db_mode mode,
                            struct qt_error *error) {
    const size_t path_bytes = strlen(path) + 1;
    struct qt_db *db = calloc(1, sizeof *db + path_bytes);
    if (!db) {
        qt_fail(error, "%s: %s", path, strerror(ENOMEM));
        return NULL;
    }
    memcpy(db->path, path, path_bytes);
    if (open_file(db, schema, mode, error))
        return db;
    qt_db_close(db);
    return NULL;
}

struct qt_db *qt_db_open(const char *path, enum qt_db_mode mode, struct qt_error *error) {
    return qt_db_open_as(&qt_current_schema, path, mode, error);
}

void qt_db_close(struct qt_db *db) {
    if (db)
        sqlite3_close(db->sql);
    free(db);
}

bool qt_db_user_path(char path[PATH_MAX]) {
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (data && *data == '/') // the specification says to ignore a relative one
        return snprintf(path, PATH_MAX, "%s/qtune/tuning.db", data) < PATH_MAX;
    return home && *home &&
           snprintf(path, PATH_MAX, "%s/.local/share/qtune/tuning.db", home) < PATH_MAX;
}
