// Which rows reach the dispatcher, and from which file. QT_DB_SYSTEM_PATH is "system.db" here.
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dispatch/plan.h"
#include "tests/db/files.h"

static const char USUAL[] = "rowdot/portable/1x4-native", RIVAL[] = "standard/portable/16x4-native";
static const struct qt_shape shape = {QT_Q4_K, 512, 256, false};
static struct qt_machine here;

static int set_up(void **state) {
    struct qt_error error;
    char folder[PATH_MAX];
    return enter_scratch_folder(state) || !qt_this_machine(&here, &error) ||
           !getcwd(folder, sizeof folder) || setenv("XDG_DATA_HOME", folder, 1);
}

// At n = 1 the rival beats the default, or with 0 seconds fails.
static void store_race(const char *path, const struct qt_machine *machine, const char *revision,
                       int64_t m, double rival_seconds) {
    struct qt_measurement rows[] = {sample_row(1, 2), sample_row(1, rival_seconds)};
    rows[0].variant = USUAL;
    rows[0].revision = rows[1].revision = revision ? revision : qt_variant_revision();
    rows[0].m = rows[1].m = m;
    rows[1].failure = rival_seconds ? NULL : "wrong result";
    store(path, machine, rows, 2);
}

static struct qt_planner *load(const char *path) {
    struct qt_settings settings = {0}; // portable variants only
    snprintf(settings.db, sizeof settings.db, "%s", path);
    return qt_planner_load(&settings, &(struct qt_plan_host){0}, QT_DB_PEEK);
}

static void assert_chooses(const char *path, int64_t n, const char *variant, const char *message) {
    struct qt_planner *planner = load(path);
    struct qt_plan *plan = qt_plan_new(planner, &shape, 1, 0);
    assert_mentions(qt_planner_status(planner)->message.text, message);
    assert_false(qt_planner_status(planner)->fault);
    assert_string_equal(qt_plan_lookup(plan, false, n, 1)->name, variant);
    qt_plan_free(plan);
    qt_planner_free(planner);
}

static void each_machine_finds_only_its_own_rows(void **state) {
    (void)state;
    for (int i = 0; i < 10; i++) {
        const struct qt_machine other = made_up_machine(i);
        store_race("fleet.db", &other, NULL, shape.m, i % 2);
    }
    assert_chooses("fleet.db", 1, USUAL, "fleet.db has no rows for this kind of machine");
    store_race("fleet.db", &here, NULL, shape.m, 1);
    assert_chooses("fleet.db", 1, RIVAL, "2 measurements from fleet.db");
}

static void stale_rows_serve_until_there_are_fresh_ones(void **state) {
    (void)state;
    store_race("stale.db", &here, "z older", shape.m, 3);
    store_race("stale.db", &here, "a newer", shape.m, 1);
    assert_chooses("stale.db", 1, RIVAL, "2 measurements from stale.db, 2 of them stale");
    store_race("stale.db", &here, NULL, shape.m, 3);
    store_race("stale.db", &here, "the newest", shape.m, 1);
    assert_chooses("stale.db", 1, USUAL, "2 measurements from stale.db");
}

static void a_failure_bars_a_variant_for_the_whole_format(void **state) {
    (void)state;
    store_race("failed.db", &here, "older", 64, 0);
    assert_chooses("failed.db", 512, USUAL, "stale");
    store_race("failed.db", &here, NULL, shape.m, 1);
    assert_chooses("failed.db", 1, RIVAL, "4 measurements"); // its present code works
    store_race("failed.db", &here, NULL, 128, 0);
    assert_chooses("failed.db", 1, USUAL, "6 measurements");
    assert_chooses("failed.db", 512, USUAL, "6 measurements");
}

static void variants_of_other_releases_are_counted_and_left_out(void **state) {
    (void)state;
    struct qt_measurement row = sample_row(1, 1e-3);
    row.variant = "standard/retired/1x1-native";
    store("retired.db", &here, &row, 1);
    assert_chooses("retired.db", 1, USUAL, "no usable rows");
    store_race("retired.db", &here, NULL, shape.m, 1);
    assert_chooses("retired.db", 1, RIVAL, "1 more are of unknown variants");
}

static void knows_every_variant_and_format_by_its_exact_name(void **state) {
    (void)state;
    struct qt_measurement row = sample_row(1, 1);
    for (int i = 0; i < qt_matmul_variant_count(); i++)
        for (int format = 0; format < QT_FORMAT_COUNT; format++) {
            row.variant = qt_matmul_variant_at(i)->name;
            row.format = qt_formats[format].name;
            assert_int_equal(qt_planner_knows(&row),
                             qt_matmul_variant_at(i)->formats >> format & 1);
        }
    row.variant = QT_HANDOFF_HOST;
    assert_true(qt_planner_knows(&row));
    row.format = "q4_k";
    assert_false(qt_planner_knows(&row));
}

static void the_users_rows_come_before_the_systems(void **state) {
    (void)state;
    const struct qt_machine other = made_up_machine(0);
    assert_chooses("", 1, USUAL, "/qtune/tuning.db; using built-in defaults");
    store_race("system.db", &here, NULL, shape.m, 1);
    assert_chooses("", 1, RIVAL, "from system.db");
    store_race("qtune/tuning.db", &other, NULL, shape.m, 3);
    assert_chooses("", 1, RIVAL, "from system.db");
    store_race("qtune/tuning.db", &here, NULL, shape.m, 3);
    assert_chooses("", 1, USUAL, "/qtune/tuning.db");
}

static int64_t microseconds_slept;

static int pretend_to_sleep(sqlite3_vfs *vfs, int microseconds) {
    (void)vfs;
    microseconds_slept += microseconds;
    return microseconds;
}

static void a_lock_costs_half_a_second_at_most(void **state) {
    (void)state;
    store_race("locked.db", &here, NULL, shape.m, 1);
    sqlite3 *holder;
    assert_int_equal(sqlite3_open("locked.db", &holder), SQLITE_OK);
    assert_int_equal(sqlite3_exec(holder, "BEGIN EXCLUSIVE", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_vfs_find(NULL)->xSleep = pretend_to_sleep;
    struct qt_planner *planner = load("locked.db");
    assert_string_equal(qt_planner_status(planner)->message.text,
                        "locked.db: locked by another process; using built-in defaults");
    assert_in_range(microseconds_slept, 1, 500000);
    qt_planner_free(planner);
    sqlite3_close(holder);
}

static int calls;

// clang-format off
#define COUNT(result, name, parameters, arguments) \
    result __real_##name parameters; \
    result __wrap_##name parameters { calls++; return __real_##name arguments; }

COUNT(void *, malloc, (size_t size), (size))
COUNT(void *, calloc, (size_t count, size_t size), (count, size))
COUNT(void *, realloc, (void *old, size_t size), (old, size))
COUNT(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size))
COUNT(int, pthread_mutex_lock, (pthread_mutex_t *lock), (lock))
COUNT(int, pthread_rwlock_rdlock, (pthread_rwlock_t *lock), (lock))
COUNT(int, pthread_once, (pthread_once_t *once, void (*start)(void)), (once, start))
// clang-format on

static void a_lookup_needs_no_lock_memory_or_file(void **state) {
    (void)state;
    store_race("hot.db", &here, NULL, shape.m, 1);
    struct qt_planner *planner = load("hot.db");
    assert_query("hot.db", "BEGIN EXCLUSIVE; DELETE FROM measurement; COMMIT", "");
    calls = 0;
    struct qt_plan *plan = qt_plan_new(planner, &shape, 1, 0);
    assert_true(calls > 0);
    calls = 0;
    for (int threads = 0; threads <= 64; threads++) {
        assert_string_equal(qt_plan_lookup(plan, false, 1, threads)->name, RIVAL);
        for (int64_t n = 1; n < INT64_MAX / 2; n *= 2)
            assert_non_null(qt_plan_lookup(plan, threads % 2, n, threads));
    }
    assert_int_equal(calls, 0);
    qt_plan_free(plan);
    qt_planner_free(planner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_machine_finds_only_its_own_rows),
        cmocka_unit_test(stale_rows_serve_until_there_are_fresh_ones),
        cmocka_unit_test(a_failure_bars_a_variant_for_the_whole_format),
        cmocka_unit_test(variants_of_other_releases_are_counted_and_left_out),
        cmocka_unit_test(knows_every_variant_and_format_by_its_exact_name),
        cmocka_unit_test(the_users_rows_come_before_the_systems),
        cmocka_unit_test(a_lock_costs_half_a_second_at_most),
        cmocka_unit_test(a_lookup_needs_no_lock_memory_or_file),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
