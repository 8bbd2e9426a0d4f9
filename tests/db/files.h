// Databases for tests, in the current folder.
#pragma once

#include "db/maintain.h"
#include "dispatch/machine/machine.h"
#include "tests/dispatch/child.h"

// Fails the test with the error's text.
#define assert_done(call, error)                                                                   \
    do {                                                                                           \
        if (!(call))                                                                               \
            fail_msg("%s", (error).text);                                                          \
    } while (0)

void assert_mentions(const char *text, const char *part);

// A kind of machine that exists nowhere.
struct qt_machine made_up_machine(int number);

// With 0 seconds, the candidate has failed.
struct qt_db_time sample_time(const char *candidate, const char *revision, double seconds);
// A sound race of a product of m by 256 weights, run now.
struct qt_db_race sample_race(int64_t m, int64_t n, const struct qt_db_time *times, int count);

// Fails the test with the database's error.
#define assert_db_done(call, db)                                                                   \
    do {                                                                                           \
        if (!(call))                                                                               \
            fail_msg("%s", qt_db_error(db));                                                       \
    } while (0)

struct qt_db *open_db(const char *path, enum qt_db_mode mode);
// Closes the database, and keeps its error unless `ok`, which it returns.
bool close_db(struct qt_db *db, bool ok, struct qt_error *error);
// Both set the race's machine.
bool try_store(const char *path, const struct qt_machine *machine, struct qt_db_race race,
               struct qt_error *error);
void store(const char *path, const struct qt_machine *machine, struct qt_db_race race);
void copy_file(const char *from, const char *to);

// These go to SQLite directly. The rows come as "a|b\n", and the caller frees them.
char *query(const char *path, const char *sql);
void assert_query(const char *path, const char *sql, const char *expected);
char *all_rows(const char *path);

uint32_t next_random(uint64_t *state, uint32_t bound);
