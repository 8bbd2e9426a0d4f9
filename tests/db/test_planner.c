// Which rows reach the dispatcher, and from which file. QT_DB_SYSTEM_PATH is "system.db" here.
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dispatch/plan/planner.h"
#include "dispatch/plan/records.h"
#include "tests/db/files.h"
#include "variants/matmul/variant.h"

static const char USUAL[] = "rowdot/portable/1x4-native", RIVAL[] = "standard/portable/16x4-native";
enum { M = 512 };
static struct qt_machine here;

static int set_up(void **state) {
    struct qt_error error;
    char folder[PATH_MAX];
    return enter_scratch_folder(state) || !qt_this_machine(&here, &error) ||
           !getcwd(folder, sizeof folder) || setenv("XDG_DATA_HOME", folder, 1);
}

// A NULL revision is that of the variant's present code.
static struct qt_db_time time_of(const char *variant, const char *revision, double seconds) {
    const struct qt_candidate *present = qt_candidate_named(&qt_matmul_operation, variant);
    return sample_time(variant, revision ? revision : present->revision, seconds);
}

// At n = 1 the rival beats the default, or with 0 seconds fails.
static void store_race(const char *path, const struct qt_machine *machine, const char *revision,
                       int64_t m, double rival_seconds) {
    const struct qt_db_time times[] = {time_of(USUAL, revision, 2),
                                       time_of(RIVAL, revision, rival_seconds)};
    store(path, machine, sample_race(m, 1, times, 2));
}

static struct qt_planner *load(const char *path) {
    struct qt_settings settings = {0}; // portable variants only
    snprintf(settings.db, sizeof settings.db, "%s", path);
    return qt_planner_load(&settings, &(struct qt_plan_host){0}, QT_DB_PEEK);
}

static const struct qt_plan *plan_of(struct qt_planner *planner) {
    const struct qt_shape shape = qt_matmul_shape(QT_Q4_K, M, 256, false);
    return qt_planner_plan(planner, &shape, 1, 0);
}

static void assert_chooses(const char *path, int64_t n, const char *variant, const char *message) {
    struct qt_planner *planner = load(path);
    const struct qt_plan *plan = plan_of(planner);
    assert_mentions(qt_planner_status(planner)->message.text, message);
    assert_false(qt_planner_status(planner)->fault);
    assert_string_equal(qt_plan_lookup(plan, false, n, 1)->name, variant);
    qt_planner_free(planner);
}

static void each_machine_finds_only_its_own_rows(void **state) {
    (void)state;
    for (int i = 0; i < 10; i++) {
        const struct qt_machine other = made_up_machine(i);
        store_race("fleet.db", &other, NULL, M, i % 2);
    }
    assert_chooses("fleet.db", 1, USUAL, "fleet.db has no rows for this kind of machine");
    store_race("fleet.db", &here, NULL, M, 1);
    assert_chooses("fleet.db", 1, RIVAL, "2 measurements from fleet.db");
}

static void stale_rows_serve_until_there_are_fresh_ones(void **state) {
    (void)state;
    store_race("stale.db", &here, "z older", M, 3);
    store_race("stale.db", &here, "a newer", M, 1);
    assert_chooses("stale.db", 1, RIVAL, "2 measurements from stale.db, 2 of them stale");
    store_race("stale.db", &here, NULL, M, 3);
    store_race("stale.db", &here, "the newest", M, 1);
    assert_chooses("stale.db", 1, USUAL, "2 measurements from stale.db");
}

static void a_failure_bars_a_variant_for_the_whole_format(void **state) {
    (void)state;
    store_race("failed.db", &here, "older", 64, 0);
    assert_chooses("failed.db", 512, USUAL, "stale");
    store_race("failed.db", &here, NULL, M, 1);
    assert_chooses("failed.db", 1, RIVAL, "4 measurements"); // its present code works
    store_race("failed.db", &here, NULL, 128, 0);
    assert_chooses("failed.db", 1, USUAL, "6 measurements");
    assert_chooses("failed.db", 512, USUAL, "6 measurements");
}

static void variants_of_other_releases_are_counted_and_left_out(void **state) {
    (void)state;
    const struct qt_db_time time = sample_time("standard/retired/1x1-native", "older", 1e-3);
    store("retired.db", &here, sample_race(M, 1, &time, 1));
    assert_chooses("retired.db", 1, USUAL, "no usable rows");
    store_race("retired.db", &here, NULL, M, 1);
    assert_chooses("retired.db", 1, RIVAL, "1 more are of unknown variants");
}

// The rival's fast time was taken alone, under other conditions.
static void times_of_different_races_are_not_compared(void **state) {
    (void)state;
    const struct qt_db_time alone = time_of(RIVAL, NULL, 0.1);
    store_race("apart.db", &here, NULL, M, 3);
    store("apart.db", &here, sample_race(M, 1, &alone, 1));
    assert_query("apart.db", "SELECT count(*) FROM race", "2\n");
    assert_chooses("apart.db", 1, USUAL, "2 measurements from apart.db");
}

static void an_edit_of_one_variant_leaves_the_others_fresh(void **state) {
    (void)state;
    const struct qt_db_time times[] = {time_of(USUAL, "edited", 2), time_of(RIVAL, NULL, 1)};
    store("edited.db", &here, sample_race(M, 1, times, 2));
    assert_chooses("edited.db", 1, RIVAL, "2 measurements from edited.db, 1 of them stale");
}

static void an_unoptimized_build_feeds_no_optimized_one(void **state) {
    (void)state;
    const struct qt_db_time times[] = {time_of(USUAL, NULL, 2), time_of(RIVAL, NULL, 1)};
    struct qt_db_race race = sample_race(M, 1, times, 2);
    race.optimized = false;
    store("debug.db", &here, race);
#if defined(QT_SANITIZED) || !defined(__OPTIMIZE__)
    assert_chooses("debug.db", 1, RIVAL, "2 measurements from debug.db");
#else
    assert_chooses("debug.db", 1, USUAL, "2 of an unoptimized build are not used");
#endif
}

static void every_case_is_read_back_by_its_exact_names(void **state) {
    (void)state;
    struct qt_db_race race;
    struct qt_shape found;
    int64_t n;
    QT_EACH_OPERATION (operation) {
        for (int format = 0; format < operation->format_count; format++) {
            struct qt_shape shape = {operation, format, {0}};
            for (int i = 0; i < qt_dimension_count(operation); i++)
                shape.sizes[i] = 10 + i;
            qt_record_case(&shape, 7, &race);
            assert_true(qt_recorded_case(&race, &found, &n));
            assert_int_equal(qt_compare_shapes(&found, &shape), 0);
            assert_int_equal(n, 7);
        }
    }
    race = sample_race(M, 1, NULL, 0);
    race.format = "q4_k";
    assert_false(qt_recorded_case(&race, &found, &n));
}

static void the_users_rows_come_before_the_systems(void **state) {
    (void)state;
    const struct qt_machine other = made_up_machine(0);
    assert_chooses("", 1, USUAL, "/qtune/tuning.db; using built-in defaults");
    store_race("system.db", &here, NULL, M, 1);
    assert_chooses("", 1, RIVAL, "from system.db");
    store_race("qtune/tuning.db", &other, NULL, M, 3);
    assert_chooses("", 1, RIVAL, "from system.db");
    store_race("qtune/tuning.db", &here, NULL, M, 3);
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
    store_race("locked.db", &here, NULL, M, 1);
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
    store_race("hot.db", &here, NULL, M, 1);
    struct qt_planner *planner = load("hot.db");
    assert_query("hot.db", "BEGIN EXCLUSIVE; DELETE FROM time; COMMIT", "");
    calls = 0;
    const struct qt_plan *plan = plan_of(planner);
    assert_true(calls > 0);
    calls = 0;
    assert_ptr_equal(plan_of(planner), plan);
    for (int threads = 0; threads <= 64; threads++) {
        assert_string_equal(qt_plan_lookup(plan, false, 1, threads)->name,
                            threads == 1 || threads == 2 ? RIVAL : USUAL);
        for (int64_t n = 1; n < INT64_MAX / 2; n *= 2)
            assert_non_null(qt_plan_lookup(plan, threads % 2, n, threads));
    }
    assert_int_equal(calls, 0);
    qt_planner_free(planner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_machine_finds_only_its_own_rows),
        cmocka_unit_test(stale_rows_serve_until_there_are_fresh_ones),
        cmocka_unit_test(a_failure_bars_a_variant_for_the_whole_format),
        cmocka_unit_test(variants_of_other_releases_are_counted_and_left_out),
        cmocka_unit_test(times_of_different_races_are_not_compared),
        cmocka_unit_test(an_edit_of_one_variant_leaves_the_others_fresh),
        cmocka_unit_test(an_unoptimized_build_feeds_no_optimized_one),
        cmocka_unit_test(every_case_is_read_back_by_its_exact_names),
        cmocka_unit_test(the_users_rows_come_before_the_systems),
        cmocka_unit_test(a_lock_costs_half_a_second_at_most),
        cmocka_unit_test(a_lookup_needs_no_lock_memory_or_file),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch_folder);
}
