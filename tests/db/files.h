// Databases for tests, in the current folder.
#pragma once

#include "db/maintain.h"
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

// A sound row that differs from others in its n.
struct qt_measurement sample_row(int64_t n, double seconds);

struct qt_db *open_db(const char *path, enum qt_db_mode mode);
void store(const char *path, const struct qt_machine *machine, const struct qt_measurement *rows,
           int count);
void copy_file(const char *from, const char *to);

// These go to SQLite directly. The rows come as "a|b\n", and the caller frees them.
char *query(const char *path, const char *sql);
void assert_query(const char *path, const char *sql, const char *expected);
char *all_rows(const char *path);

uint32_t next_random(uint64_t *state, uint32_t bound);
