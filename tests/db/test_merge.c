// Merging keeps each race that no other replaces, so neither order, grouping nor repetition
// matters.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/db/files.h"

#define MERGE(output, ...)                                                                         \
    merge(output, (const char *const[]){__VA_ARGS__},                                              \
          sizeof(const char *[]){__VA_ARGS__} / sizeof(const char *))

static bool try_merge(const char *output, const char *const *inputs, int count,
                      struct qt_db_totals *totals, struct qt_error *error) {
    struct qt_db *db;
    const bool ok = qt_db_merge(output, inputs, count, totals, &db);
    return close_db(db, ok, error);
}

static struct qt_db_totals merge(const char *output, const char *const *inputs, int count) {
    struct qt_db_totals totals;
    struct qt_error error;
    assert_done(try_merge(output, inputs, count, &totals, &error), error);
    return totals;
}

// Every field has so few values that races of different files often tie in all but one.
static void write_random(const char *path, uint64_t *seed) {
    static const char *const words[] = {"a", "b", "c"};
    enum { CASES = 16 };
    unlink(path);
    struct qt_db *db = open_db(path, QT_DB_CREATE);
    struct qt_machine machine = made_up_machine(next_random(seed, 4) == 0);
    machine.name[0] = (char)('A' + next_random(seed, 3));
    const struct qt_db_name name = {machine.key, machine.name, machine.identity};
    const struct qt_db_name host = {"id", words[next_random(seed, 2)], NULL};
    for (int i = 0; i < 2 * CASES; i++) {
        struct qt_db_time times[3];
        const int count = 1 + (int)next_random(seed, 3);
        REQUIRE(count <= 3);
        for (int t = 0; t < count; t++)
            times[t] =
                sample_time(words[t], words[next_random(seed, 4) == 0], next_random(seed, 5));
        struct qt_db_race race = sample_race(1, 1 + next_random(seed, CASES), times, count);
        race.machine = machine.key;
        race.measured_at = 1 + next_random(seed, 3);
        race.busy = next_random(seed, 4) == 0;
        race.optimized = next_random(seed, 4) != 0;
        assert_db_done(qt_db_store_race(db, &race, &name, &host), db);
    }
    const struct qt_db_limit limit = {machine.key, "a limit", 1, 1 + next_random(seed, 3),
                                      1 + next_random(seed, 2)};
    assert_db_done(qt_db_store_limit(db, &limit, &name), db);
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
        assert_true(MERGE("all", "a", "b", "c").times > 30);
        char *expected = all_rows("all");
        assert_int_equal(MERGE("all", "c", "all", "a", "b", "a").changed, 0);
        assert_same_rows("all", expected);

        static const char *const orders[][3] = {
            {"a", "c", "b"}, {"b", "a", "c"}, {"b", "c", "a"}, {"c", "a", "b"}, {"c", "b", "a"}};
        for (int i = 0; i < 5; i++) {
            merge("all", orders[i], 3);
            assert_same_rows("all", expected);
        }
        MERGE("bc", "b", "c");
        MERGE("all", "a");
        MERGE("all", "bc");
        assert_same_rows("all", expected);
        unlink("bc");
        free(expected);
    }
}

static void store_two(const char *path, int64_t n, const char *revision, double first,
                      double second, double busy) {
    const struct qt_machine machine = made_up_machine(0);
    const struct qt_db_time times[] = {sample_time("first", revision, first),
                                       sample_time("second", revision, second)};
    struct qt_db_race race = sample_race(1, n, times, 2);
    race.busy = busy;
    store(path, &machine, race);
}

static void assert_races(const char *path, const char *expected) {
    assert_query(path,
                 "SELECT group_concat(seconds, ' ') FROM race JOIN time ON race = id GROUP BY id "
                 "ORDER BY dimensions, measured_at",
                 expected);
}

// A batch job starts like nodes together. The fastest times of several must not make up one race.
static void the_newer_race_replaces_the_older_whole(void **state) {
    (void)state;
    store_two("node1", 1, "r", 1, 4, 0);
    store_two("node2", 1, "r", 2, 3, 0);
    MERGE("nodes", "node2", "node1");
    assert_races("nodes", "2.0 3.0\n");
}

static void a_failure_other_code_or_a_quieter_race_stays(void **state) {
    (void)state;
    store_two("old", 1, "r", 1, 0, 0);
    store_two("old", 2, "r", 2, 2, 0);
    store_two("old", 3, "r", 3, 3, 0);
    store_two("new", 1, "r", 7, 7, 0);
    store_two("new", 2, "another", 8, 8, 0);
    store_two("new", 3, "r", 9, 9, 1);
    MERGE("both", "new", "old");
    assert_races("both", "1.0 0.0\n7.0 7.0\n2.0 2.0\n8.0 8.0\n3.0 3.0\n9.0 9.0\n");
}

static void both_versions_merge_either_way(void **state) {
    (void)state;
    copy_file(QT_VERSION_1, "1");
    store_two("2", 1, "r", 1, 2, 0);
    copy_file("2", "into 2");
    assert_int_equal(MERGE("into 2", "1").times, 6);
    assert_query("1", "PRAGMA user_version", "1\n");
    assert_int_equal(MERGE("1", "2").changed, 2);
    char *expected = all_rows("into 2");
    assert_same_rows("1", expected);
    free(expected);
}

static void a_bad_input_changes_nothing(void **state) {
    (void)state;
    store_two("kept", 1, "r", 1, 1, 0);
    store_two("good", 2, "r", 1, 1, 0);
    store_two("bad", 3, "r", 1, 1, 0);
    assert_query("bad", "UPDATE time SET seconds = -1", "");
    char *before = all_rows("kept");
    struct qt_db_totals totals;
    struct qt_error error;
    const char *const inputs[] = {"good", "bad"};
    assert_false(try_merge("kept", inputs, 2, &totals, &error));
    assert_mentions(error.text, "bad: a row has an absurd time");
    assert_same_rows("kept", before);
    assert_false(try_merge("unmade", inputs, 2, &totals, &error));
    assert_int_equal(access("unmade", F_OK), -1);
    free(before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(order_grouping_and_repeats_do_not_matter),
        cmocka_unit_test(the_newer_race_replaces_the_older_whole),
        cmocka_unit_test(a_failure_other_code_or_a_quieter_race_stays),
        cmocka_unit_test(both_versions_merge_either_way),
        cmocka_unit_test(a_bad_input_changes_nothing),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
