#include "tests/db/files.h"

#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void assert_mentions(const char *text, const char *part) {
    if (!strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

struct qt_machine made_up_machine(int number) {
    struct qt_machine machine = {0};
    snprintf(machine.name, sizeof machine.name, "CPU %d", number);
    snprintf(machine.identity, sizeof machine.identity, "CPU %d; portable; core", number);
    qt_text_id(machine.identity, machine.key);
    return machine;
}

struct qt_db_time sample_time(const char *candidate, const char *revision, double seconds) {
    return (struct qt_db_time){candidate, revision, seconds, .samples = seconds ? 9 : 0,
                               .failure = seconds ? NULL : "wrong result"};
}

struct qt_db_race sample_race(int64_t m, int64_t n, const struct qt_db_time *times, int count) {
    return (struct qt_db_race){.operation = "matmul",
                               .format = "Q4_K",
                               .sizes = {{"m", m}, {"k", 256}, {"experts", 0}, {"n", n}},
                               .size_count = 4,
                               .threads = 1,
                               .build = "0123456789abcdef",
                               .optimized = true,
                               .measured_at = qt_db_now(),
                               .times = times,
                               .time_count = count};
}

struct qt_db *open_db(const char *path, enum qt_db_mode mode) {
    struct qt_db *db;
    assert_db_done(qt_db_open(path, mode, &db), db);
    return db;
}

bool close_db(struct qt_db *db, bool ok, struct qt_error *error) {
    if (!ok)
        qt_fail(error, "%s", qt_db_error(db));
    qt_db_close(db);
    return ok;
}

bool try_store(const char *path, const struct qt_machine *machine, struct qt_db_race race,
               struct qt_error *error) {
    const struct qt_db_name name = {machine->key, machine->name, machine->identity};
    struct qt_db *db;
    race.machine = machine->key;
    const bool ok = qt_db_open(path, QT_DB_CREATE, &db) && qt_db_store_race(db, &race, &name, NULL);
    return close_db(db, ok, error);
}

void store(const char *path, const struct qt_machine *machine, struct qt_db_race race) {
    struct qt_error error;
    assert_done(try_store(path, machine, race, &error), error);
}

void copy_file(const char *from, const char *to) {
    FILE *in = fopen(from, "rb"), *out = fopen(to, "wb");
    REQUIRE(in && out);
    char chunk[16384];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, in));)
        REQUIRE(fwrite(chunk, 1, count, out) == count);
    REQUIRE(!fclose(in) && !fclose(out));
}

static int print_row(void *out, int count, char **values, char **names) {
    (void)names;
    for (int i = 0; i < count; i++)
        fprintf(out, "%s%c", values[i] ? values[i] : "NULL", i + 1 < count ? '|' : '\n');
    return 0;
}

char *query(const char *path, const char *sql) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    sqlite3 *file;
    assert_int_equal(sqlite3_open_v2(path, &file, SQLITE_OPEN_READWRITE, NULL), SQLITE_OK);
    if (sqlite3_exec(file, sql, print_row, out, NULL) != SQLITE_OK)
        fail_msg("%s: %s", sql, sqlite3_errmsg(file));
    sqlite3_close(file);
    fclose(out);
    return text;
}

void assert_query(const char *path, const char *sql, const char *expected) {
    char *rows = query(path, sql);
    assert_string_equal(rows, expected);
    free(rows);
}

char *all_rows(const char *path) {
    return query(path, "SELECT * FROM machine; SELECT * FROM host; SELECT * FROM machine_limit;"
                       "SELECT * FROM race; SELECT * FROM time");
}

uint32_t next_random(uint64_t *state, uint32_t bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*state >> 33) % bound;
}
