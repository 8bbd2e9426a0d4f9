// The search for parameters, on races whose times are made up, and the way of what it finds
// through a finding.
#include "tuner/tune/search.h"

#include "dispatch/plan/parameters.h"
#include "tests/support/unit.h"
#include "variants/matmul/parameters.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SMALLEST_BLOCK = 256, LARGEST_BLOCK = 512, RACES_OF_A_WIN = 2 * QT_PROBES };

// A made-up machine, on which only the size of a block matters.
struct course {
    double speeds[RACES_OF_A_WIN]; // of SMALLEST_BLOCK, race by race
    double spread;
    int disturbed_race; // from 1; 0: none
    int races;          // of that parameter, so far
    bool went_on_with_it;
};

static enum qt_outcome race(void *context, const struct qt_shape *probe, int n,
                            struct qt_results *results) {
    struct course *course = context;
    assert_null(probe->operation->flaw(probe, &(struct qt_label){""}));
    const bool varies_block = n > 1;
    course->races += varies_block;
    course->went_on_with_it |= results->at->subject.parameters.values[QT_BLOCK_KIB] != 0;
    results->samples = 20;
    results->disturbed_samples = varies_block && course->races == course->disturbed_race ? 10 : 0;
    for (struct qt_result *at = results->at; at < results->at + results->count; at++) {
        const int block = at->subject.parameters.values[QT_BLOCK_KIB];
        const double speed = !varies_block || !block  ? 1
                             : block == LARGEST_BLOCK ? 0.9
                                                      : course->speeds[course->races - 1];
        at->seconds = 1 / speed;
        at->spread = course->spread;
        at->samples = 9;
        at->quiet = true;
    }
    return QT_OUTCOME_DONE;
}

static const struct qt_candidate *any_variant(const struct qt_shape *shape, enum qt_hold hold,
                                              int64_t n, uint32_t allowed, bool has_host) {
    (void)shape, (void)hold, (void)n, (void)allowed, (void)has_host;
    static const struct qt_candidate vector_variant = {.features = 1};
    return &vector_variant;
}

static struct qt_search_result search_on(struct course *course) {
    struct qt_operation operation = qt_matmul_operation;
    operation.default_variant = any_variant;
    const struct qt_searching searching = {
        &operation, {32 << 10, LARGEST_BLOCK << 10, 64, ~0u}, race, course};
    struct qt_search_result result;
    assert_int_equal(qt_search_parameters(&searching, &result), QT_OUTCOME_DONE);
    for (int i = 0; i < QT_MAX_PARAMETERS; i++)
        assert_true(i == QT_BLOCK_KIB || !result.parameters.values[i]);
    return result;
}

static void a_value_that_wins_twice_is_taken_with_its_smaller_gain(void **state) {
    (void)state;
    struct course course = {.speeds = {1.2, 1.1, 1.1, 1.0}};
    const struct qt_search_result result = search_on(&course);
    assert_true(result.is_quiet);
    assert_int_equal(result.parameters.values[QT_BLOCK_KIB], SMALLEST_BLOCK);
    assert_true(fabs(result.gains[QT_BLOCK_KIB] - 0.05) < 1e-9);
    assert_int_equal(course.races, RACES_OF_A_WIN);
    assert_true(course.went_on_with_it);
}

static void the_default_stays_on_any_weaker_evidence(void **state) {
    (void)state;
    struct course courses[] = {
        {.speeds = {1.1, 1.1, 1.0, 1.0}},                // it wins only once
        {.speeds = {1.018, 1.018, 1.018, 1.018}},        // by too little
        {.speeds = {1.5, 0.95, 1.5, 0.95}},              // for one format alone
        {.speeds = {1.1, 1.1, 1.1, 1.1}, .spread = 0.2}, // within the noise
    };
    for (size_t i = 0; i < QT_COUNT(courses); i++) {
        const struct qt_search_result result = search_on(&courses[i]);
        assert_true(result.is_quiet);
        assert_int_equal(result.parameters.values[QT_BLOCK_KIB], 0);
    }
}

static void a_busy_race_ends_the_search_without_a_result(void **state) {
    (void)state;
    for (int busy = 1; busy <= RACES_OF_A_WIN; busy++) {
        struct course course = {{1.2, 1.2, 1.2, 1.2}, .disturbed_race = busy};
        const struct qt_search_result result = search_on(&course);
        assert_false(result.is_quiet);
        assert_int_equal(result.parameters.values[QT_BLOCK_KIB], 0);
        assert_int_equal(course.races, busy);
    }
}

static int block_after_loading(const struct qt_db_finding *finding, int64_t vetoed_until,
                               int threads) {
    static struct qt_found_table table;
    table.count = 0;
    qt_add_finding(&table, finding, vetoed_until);
    const struct qt_parameters *found = qt_parameters_for(&table, &qt_matmul_operation, threads);
    return found ? found->values[QT_BLOCK_KIB] : -1;
}

static void a_finding_holds_for_its_thread_count_until_a_veto(void **state) {
    (void)state;
    const struct qt_found found = {
        &qt_matmul_operation, 6, {{[QT_BLOCK_KIB] = 384}}, .revision = "r"};
    struct qt_label subject;
    struct qt_db_finding finding = qt_finding_of(&found, &subject);
    finding.measured_at = 100;
    assert_int_equal(block_after_loading(&finding, 99, 6), 384);
    assert_int_equal(block_after_loading(&finding, 99, 5), -1);
    assert_int_equal(block_after_loading(&finding, 100, 6), 0);
    finding.figures[1].value = (INT64_C(1) << 32) + 384;
    assert_int_equal(block_after_loading(&finding, 99, 6), 0);
    finding.kind = "veto";
    assert_int_equal(block_after_loading(&finding, 99, 6), -1);
}

static void a_stored_search_reaches_the_planner(void **state) {
    (void)state;
    struct qt_settings settings;
    struct qt_machine machine;
    struct qt_error error;
    assert_true(qt_settings_read(&settings, &error) && qt_this_machine(&machine, &error));
    snprintf(settings.db, sizeof settings.db, "search-%d.db", (int)getpid());
    struct qt_label subject;
    const struct qt_found found = {
        &qt_matmul_operation, 6, {{[QT_BLOCK_KIB] = 384}}, .revision = "r"};
    struct qt_db_finding finding = qt_finding_of(&found, &subject);
    finding.machine = machine.key;
    finding.measured_at = qt_db_now();
    const struct qt_db_name name = {machine.key, machine.name, machine.identity};
    struct qt_db *db;
    if (!qt_db_open(settings.db, QT_DB_CREATE, &db) || !qt_db_store_finding(db, &finding, &name))
        fail_msg("%s", qt_db_error(db));
    qt_db_close(db);

    struct qt_planner *planner = qt_planner_load(&settings, &(struct qt_plan_host){0}, QT_DB_READ);
    unlink(settings.db);
    assert_non_null(planner);
    const struct qt_found *loaded =
        qt_found_for(&qt_planner_races(planner)->found, found.operation, found.threads);
    assert_true(loaded && !memcmp(&loaded->parameters, &found.parameters, sizeof found.parameters));
    qt_planner_free(planner);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_that_wins_twice_is_taken_with_its_smaller_gain),
        cmocka_unit_test(the_default_stays_on_any_weaker_evidence),
        cmocka_unit_test(a_busy_race_ends_the_search_without_a_result),
        cmocka_unit_test(a_finding_holds_for_its_thread_count_until_a_veto),
        cmocka_unit_test(a_stored_search_reaches_the_planner),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
