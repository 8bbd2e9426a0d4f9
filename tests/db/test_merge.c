// Merging is a maximum for each key, so that neither order, grouping nor repetition matters.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/db/files.h"

#define MERGE(output, ...)                                                                         \
    merge(output, (const char *const[]){__VA_ARGS__},                                              \
          sizeof(const char *[]){__VA_ARGS__} / sizeof(const char *))

static struct qt_db_totals merge(const char *output, const char *const *inputs, int count) {
    struct qt_db_totals totals;
    struct qt_error error;
    assert_done(qt_db_merge(output, inputs, count, &totals, &error), error);
    return totals;
}

// Every field has so few values that rows of different files often tie in all but one.
static void write_random(const char *path, uint64_t *seed) {
    static const char *const failures[] = {"crashed", "wrong result", NULL, NULL, NULL};
    enum { ROWS = 48 };
    struct qt_error error;
    unlink(path);
    struct qt_db *db = open_db(path, QT_DB_CREATE);
    struct qt_machine machine = made_up_machine(next_random(seed, 4) == 0);
    machine.name[0] = (char)('A' + next_random(seed, 3));
    struct qt_measurement rows[ROWS];
    for (int i = 0; i < ROWS; i++) {
        rows[i] = sample_row(1 + next_random(seed, ROWS), 1 + next_random(seed, 2));
        rows[i].spread = 0.25 * next_random(seed, 2);
        rows[i].samples = 1 + (int)next_random(seed, 2);
        rows[i].failure = failures[next_random(seed, 5)];
        rows[i].measured_at = 1 + next_random(seed, 2);
    }
    const struct qt_limit limit = {NULL, QT_LIMIT_READ, 1, 1 + next_random(seed, 3),
                                   1 + next_random(seed, 2)};
    assert_done(qt_db_store(db, &machine, rows, ROWS, &error) &&
                    qt_db_store_limit(db, &machine, &limit, &error) &&
                    qt_db_store_host(db, "id", failures[next_random(seed, 2)], &error),
                error);
    qt_db_close(db);
}

static void assert_same_rows(const char *path, const char *expected) {
    char *rows = all_rows(path);
    assert_string_equal(rows, expected);
    free(rows);
    unlink(path);
}

static void order_grouping_and_repeats_do_not_matter(void **state) {
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 8; round++) {
        write_random("a", &seed);
        write_random("b", &seed);
        write_random("c", &seed);
        assert_true(MERGE("all", "a", "b", "c").measurements > 30);
        char *expected = all_rows("all");
        assert_int_equal(MERGE("all", "c", "all", "a", "b", "a").changed, 0);
        assert_same_rows("all", expected);

        static const char *const orders[][3] = {
            {"a", "c", "b"}, {"b", "a", "c"}, {"b", "c", "a"}, {"c", "a", "b"}, {"c", "b", "a"}};
        for (int i = 0; i < 5; i++) {
            merge("all", orders[i], 3);
            assert_same_rows("all", expected);
        }
        MERGE("b", "c");
        MERGE("a", "b");
        assert_same_rows("a", expected);
        free(expected);
    }
}

static void a_failure_stays_or_else_the_newer_row(void **state) {
    (void)state;
    const struct qt_machine machine = made_up_machine(0);
    struct qt_measurement old[] = {sample_row(1, 1), sample_row(2, 0), sample_row(3, 1)};
    struct qt_measurement new[] = {sample_row(1, 2), sample_row(2, 2), sample_row(3, 2)};
    old[1].failure = "wrong result";
    new[2].revision = "another";
    for (int i = 0; i < 3; i++)
        old[i].measured_at = 1;
    store("old", &machine, old, 3);
    store("new", &machine, new, 3);
    MERGE("both", "new", "old");
    assert_query("both", "SELECT n, seconds, failure FROM measurement",
                 "1|2.0|NULL\n2|0.0|wrong result\n3|1.0|NULL\n3|2.0|NULL\n");
}

// A batch job starts like nodes together. Their times must not be compared with each other's.
static void a_race_stays_whole(void **state) {
    (void)state;
    const struct qt_machine machine = made_up_machine(0);
    struct qt_measurement first[] = {sample_row(1, 1), sample_row(1, 4)};
    struct qt_measurement second[] = {sample_row(1, 2), sample_row(1, 3)};
    first[1].variant = second[1].variant = "the rival";
    store("node1", &machine, first, 2);
    store("node2", &machine, second, 2);
    MERGE("nodes", "node2", "node1");
    assert_query("nodes", "SELECT sum(seconds), max(seconds) - min(seconds) FROM measurement",
                 "5.0|1.0\n");
    assert_query("nodes", "SELECT count(DISTINCT measured_at) FROM measurement", "1\n");
}

static void a_bad_input_changes_nothing(void **state) {
    (void)state;
    const struct qt_machine machine = made_up_machine(0);
    const struct qt_measurement rows[] = {sample_row(1, 1), sample_row(2, 1), sample_row(3, 1)};
    store("kept", &machine, rows, 1);
    store("good", &machine, rows + 1, 1);
    store("bad", &machine, rows + 2, 1);
    assert_query("bad", "UPDATE measurement SET seconds = -1", "");
    char *before = all_rows("kept");
    struct qt_db_totals totals;
    struct qt_error error;
    const char *const inputs[] = {"good", "bad"};
    assert_false(qt_db_merge("kept", inputs, 2, &totals, &error));
    assert_mentions(error.text, "bad: a row has an absurd time");
    assert_same_rows("kept", before);
    assert_false(qt_db_merge("unmade", inputs, 2, &totals, &error));
    assert_int_equal(access("unmade", F_OK), -1);
    free(before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_grouping_and_repeats_do_not_matter),
        cmocka_unit_test(a_failure_stays_or_else_the_newer_row),
        cmocka_unit_test(a_race_stays_whole),
        cmocka_unit_test(a_bad_input_changes_nothing),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
