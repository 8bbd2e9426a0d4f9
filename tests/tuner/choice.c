// The rules that turn stored times into a plan. Portable variants are on every CPU.
#include "dispatch/plan/planner.h"

#include "dispatch/machine/machine.h"
#include "dispatch/plan/records.h"
#include "tests/support/unit.h"
#include "variants/matmul/listing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GEMV "gemv/portable/16x4-packed"
#define PACKED "standard/portable/16x4-packed"
#define NATIVE "standard/portable/16x4-native"
#define ROWDOT "rowdot/portable/1x4-native"
#define VECDOT QT_HANDOFF_VECDOT
#define HOST QT_HANDOFF_HOST

// In place of the architecture's tables, whose defaults differ: POWER hands small n to the host.
const struct qt_matmul_listing qt_matmul_listings[] = {{0}};
const struct qt_matmul_default qt_matmul_defaults[] = {
    {"gemv/portable/16x4", QT_PACKED, .max_columns = 4},
    {"standard/portable/16x4", .layout = QT_PACKED},
    {0}};
int64_t qt_matmul_peak_loop(uint32_t allowed) {
    return allowed; // it lies beside those tables, and no plan calls it
}

static const struct qt_shape square = {&qt_matmul_operation, QT_Q4_K, {4096, 4096}};

// The last race of one case.
struct race {
    struct qt_shape shape;
    int threads, n;
    struct qt_db_time times[8];
    int count;
};

struct fixture {
    struct qt_settings settings;
    struct qt_machine machine;
    struct qt_db *db;
    // Of the rows that are stored next.
    struct qt_shape shape;
    int threads;
    double spread, busy;
    double again; // the second race's time over the first's; 0 without one
    struct race races[16];
    int race_count;

    struct qt_planner *planner;
    const struct qt_plan *plan;
};

static int set_up(void **state) {
    struct fixture *f = *state = calloc(1, sizeof *f);
    struct qt_error error;
    *f = (struct fixture){.settings = {.db = "choice-XXXXXX", .pack_bytes = INT64_MAX},
                          .shape = square,
                          .threads = 4,
                          .again = 1};
    close(mkstemp(f->settings.db));
    return !qt_db_open(f->settings.db, QT_DB_CREATE, &f->db) ||
           !qt_this_machine(&f->machine, &error);
}

static int tear_down(void **state) {
    struct fixture *f = *state;
    qt_planner_free(f->planner);
    qt_db_close(f->db);
    unlink(f->settings.db);
    free(f);
    return 0;
}

struct time {
    const char *name;
    double milliseconds; // 0: it failed
};

// Races a case again. The candidates that are not named take the times that they had before.
#define STORE(f, n, ...) store(f, n, (const struct time[]){__VA_ARGS__, {0}})

static struct race *last_race(struct fixture *f, int n) {
    for (struct race *at = f->races; at < f->races + f->race_count; at++)
        if (at->n == n && at->threads == f->threads && !qt_compare_shapes(&at->shape, &f->shape))
            return at;
    f->races[f->race_count] = (struct race){f->shape, f->threads, .n = n};
    return &f->races[f->race_count++];
}

static void store(struct fixture *f, int n, const struct time *times) {
    struct race *race = last_race(f, n);
    for (const struct time *at = times; at->name; at++) {
        int i = 0;
        while (i < race->count && strcmp(race->times[i].candidate, at->name) != 0)
            i++;
        race->count += i == race->count;
        race->times[i] = (struct qt_db_time){at->name,
                                             qt_build_revision(),
                                             1e-3 * at->milliseconds,
                                             f->spread,
                                             at->milliseconds ? 9 : 0,
                                             at->milliseconds ? NULL : "wrong result",
                                             1e-3 * at->milliseconds * f->again};
    }
    struct qt_db_race record = {.machine = f->machine.key,
                                .threads = f->threads,
                                .build = qt_build_revision(),
                                .optimized = true,
                                .measured_at = qt_db_now(),
                                .busy = f->busy,
                                .times = race->times,
                                .time_count = race->count};
    qt_record_case(&f->shape, n, &record);
    const struct qt_db_name machine = {f->machine.key, f->machine.name, f->machine.identity};
    if (!qt_db_store_race(f->db, &record, &machine, NULL))
        fail_msg("%s", qt_db_error(f->db));
}

static enum qt_hold plan(struct fixture *f, struct qt_shape shape, int threads) {
    qt_planner_free(f->planner);
    f->planner = qt_planner_load(&f->settings, &(struct qt_plan_host){.present = true}, QT_DB_READ);
    assert_false(qt_planner_status(f->planner)->fault);
    f->plan = qt_planner_plan(f->planner, &shape, threads, f->settings.pack_bytes);
    return f->plan->hold;
}

static const char *lookup(const struct fixture *f, bool has_pack, int n, int threads) {
    const struct qt_candidate *variant = qt_plan_lookup(f->plan, has_pack, n, threads);
    const struct qt_candidate *shown =
        qt_plan_explain(f->plan, has_pack, n, threads, NULL).candidate;
    assert_ptr_equal(variant, shown->is_handoff ? NULL : shown);
    return shown->name;
}

static const char *at(const struct fixture *f, int n) {
    return lookup(f, true, n, 4);
}

static void store_a_winning_pack(struct fixture *f) {
    STORE(f, 1, {GEMV, 1}, {PACKED, 3}, {ROWDOT, 4}, {VECDOT, 2}, {HOST, 2});
    STORE(f, 512, {PACKED, 100}, {NATIVE, 150}, {VECDOT, 400}, {HOST, 300});
}

static void each_n_gets_its_own_winner(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    STORE(f, 2, {GEMV, 3}, {PACKED, 2}, {VECDOT, 4});
    STORE(f, 16, {GEMV, 5}, {PACKED, 6}, {VECDOT, 20});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    assert_int_equal(f->plan->basis, QT_BASIS_MEASURED);
    assert_false(f->plan->reads_original);
    assert_string_equal(at(f, 1), GEMV);
    assert_string_equal(at(f, 2), PACKED);
    assert_string_equal(at(f, 16), GEMV);
    assert_string_equal(at(f, 20), GEMV);
    assert_string_equal(at(f, 100000), PACKED);
}

static void a_challenger_must_beat_the_default_by_more_than_the_noise(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    STORE(f, 2, {GEMV, 2}, {PACKED, 1.99}, {VECDOT, 9});
    STORE(f, 3, {GEMV, 2}, {PACKED, 1.9}, {VECDOT, 9});
    f->spread = 0.1;
    STORE(f, 4, {GEMV, 2}, {PACKED, 1.9}, {VECDOT, 9});
    plan(f, square, 4);
    assert_string_equal(at(f, 2), GEMV);
    assert_string_equal(at(f, 3), PACKED);
    assert_string_equal(at(f, 4), GEMV);
}

static void a_win_must_be_repeated(void **state) {
    struct fixture *f = *state;
    STORE(f, 2, {GEMV, 2}, {PACKED, 1.8});
    STORE(f, 3, {GEMV, 2});
    f->again = 1.11;
    STORE(f, 3, {PACKED, 1.8});
    f->again = 0; // as in a file of version 1
    STORE(f, 1, {GEMV, 2}, {PACKED, 1.8});
    STORE(f, 4, {GEMV, 2}, {PACKED, 1.5});
    plan(f, square, 4);
    assert_string_equal(at(f, 1), GEMV);
    assert_string_equal(at(f, 2), PACKED);
    assert_string_equal(at(f, 3), GEMV);
    assert_string_equal(at(f, 4), PACKED);
}

static void a_race_without_the_default_has_not_beaten_it(void **state) {
    struct fixture *f = *state;
    STORE(f, 1, {PACKED, 1}, {VECDOT, 0.5});
    plan(f, square, 4);
    assert_string_equal(at(f, 1), GEMV);
}

static void busier_and_farther_evidence_needs_a_larger_margin(void **state) {
    struct fixture *f = *state;
    STORE(f, 1, {GEMV, 2}, {PACKED, 1.95}, {HOST, 4});
    f->busy = 0.2;
    STORE(f, 2, {GEMV, 2}, {PACKED, 1.95}, {HOST, 4});
    f->busy = 0.6;
    STORE(f, 3, {GEMV, 2}, {PACKED, 1.5}, {HOST, 4});
    f->again = 0; // no sample of the second race was undisturbed
    STORE(f, 4, {GEMV, 2}, {PACKED, 0.6}, {HOST, 4});
    plan(f, square, 4);
    const char *const expected[] = {PACKED, GEMV, PACKED, GEMV};
    for (int n = 1; n <= 4; n++) {
        assert_string_equal(at(f, n), expected[n - 1]);
        assert_int_equal(qt_plan_explain(f->plan, true, n, 4, NULL).host_seconds > 0, n < 3);
    }
    plan(f, qt_matmul_shape(QT_Q4_K, 4096, 16384, 0), 4);
    assert_string_equal(at(f, 1), GEMV);
    assert_string_equal(at(f, 3), PACKED);
}

// Portable C stands in for BLAS only on evidence.
static void blas_is_weighed_by_the_same_rule(void **state) {
    struct fixture *f = *state;
    plan(f, square, 4);
    const char *stand_in = qt_plan_explain(f->plan, true, 512, 4, NULL).stand_in->name;
    const struct {
        double milliseconds, again;
        bool leaves_to_blas;
    } races[] = {{299, 1, true}, {270, 1.12, true}, {270, 1, false}};
    for (size_t i = 0; i < QT_COUNT(races); i++) {
        f->again = 1;
        STORE(f, 512, {PACKED, 100}, {HOST, 300});
        f->again = races[i].again;
        STORE(f, 512, {stand_in, races[i].milliseconds});
        plan(f, square, 4);
        assert_int_equal(qt_plan_explain(f->plan, true, 512, 4, NULL).leaves_to_blas,
                         races[i].leaves_to_blas);
    }
}

static void store_a_winning_host(struct fixture *f) {
    STORE(f, 1, {GEMV, 1}, {ROWDOT, 4}, {VECDOT, 2}, {HOST, 0.5});
    STORE(f, 512, {PACKED, 100}, {NATIVE, 150}, {VECDOT, 200}, {HOST, 50});
}

static void another_regime_says_nothing(void **state) {
    struct fixture *f = *state;
    f->shape = qt_matmul_shape(QT_Q4_K, 256, 512, 0);
    store_a_winning_host(f);
    assert_int_equal(plan(f, qt_matmul_shape(QT_Q4_K, 512, 512, 0), 4), QT_HOLD_HOST);
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    assert_int_equal(f->plan->basis, QT_BASIS_DEFAULT);
    assert_false(f->plan->reads_original);

    f->shape = square;
    STORE(f, 2, {GEMV, 2}, {PACKED, 1});
    plan(f, qt_matmul_shape(QT_Q4_K, 128 * 4096, 4096, 0), 4);
    assert_string_equal(lookup(f, true, 2, 8), PACKED);
    assert_string_equal(lookup(f, true, 2, 9), GEMV);
    assert_string_equal(lookup(f, true, 2, 1), GEMV);
}

static void an_implausible_race_moves_nothing_and_quotes_no_gain(void **state) {
    struct fixture *f = *state;
    f->again = 0;
    STORE(f, 1, {GEMV, 1}, {PACKED, 0.5}, {HOST, 2});
    STORE(f, 2, {GEMV, 1}, {PACKED, 0.5}, {HOST, 20}); // five times two runs of one token
    STORE(f, 3, {GEMV, 1}, {PACKED, 0.5}, {HOST, 3});
    STORE(f, 4, {GEMV, 1}, {PACKED, 0.5}, {HOST, 4});
    f->again = 0.4;
    STORE(f, 4, {GEMV, 1});
    plan(f, square, 4);
    for (int n = 1; n <= 4; n++) {
        const struct qt_choice choice = qt_plan_explain(f->plan, true, n, 4, NULL);
        assert_int_equal(choice.race->implausible, n % 2 == 0);
        assert_int_equal(choice.host_seconds > 0, n % 2);
        assert_string_equal(at(f, n), n % 2 ? PACKED : GEMV);
    }
    f->shape.format = QT_Q5_K;
    for (int again = 0; again < 2; again++) {
        f->again = again;
        STORE(f, 1, {GEMV, 1}, {HOST, 303});
        plan(f, f->shape, 4);
        assert_int_equal(qt_plan_explain(f->plan, true, 1, 4, NULL).race->implausible, !again);
    }
}

static void veto(struct fixture *f, struct qt_shape shape) {
    const struct qt_label subject = qt_veto_subject(&shape);
    const struct qt_db_finding finding = {f->machine.key, QT_VETO, subject.text,
                                          "any",          "model", .measured_at = qt_db_now()};
    assert_true(qt_db_store_finding(f->db, &finding,
                                    &(struct qt_db_name){f->machine.key, "name", "identity"}));
}

static void a_veto_holds_for_borrowed_races_too_and_until_new_ones(void **state) {
    struct fixture *f = *state;
    const struct qt_shape wide = qt_matmul_shape(QT_Q4_K, 4096, 8192, 0);
    store_a_winning_host(f);
    veto(f, wide);
    assert_int_equal(plan(f, wide, 4), QT_HOLD_PACKED);
    assert_string_equal(at(f, 1), GEMV);
    assert_int_equal(plan(f, square, 4), QT_HOLD_HOST);
    veto(f, square);
    assert_int_equal(plan(f, qt_matmul_shape(QT_Q4_K, 8192, 4096, 0), 4), QT_HOLD_PACKED);
    store_a_winning_host(f);
    assert_int_equal(plan(f, wide, 4), QT_HOLD_HOST);
}

static void the_default_hold_stays_unless_another_wins_twice(void **state) {
    struct fixture *f = *state;
    STORE(f, 1, {GEMV, 1}, {ROWDOT, 1}, {VECDOT, 2}, {HOST, 0.995});
    STORE(f, 512, {PACKED, 100}, {NATIVE, 100}, {VECDOT, 400}, {HOST, 99.5});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    STORE(f, 512, {HOST, 90});
    assert_int_equal(plan(f, square, 4), QT_HOLD_HOST);
    f->again = 1.1;
    STORE(f, 512, {HOST, 90});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    f->again = 1;
    f->spread = 0.5;
    STORE(f, 512, {HOST, 90});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
}

static void a_hold_that_wins_the_ends_may_lose_on_small_batches(void **state) {
    struct fixture *f = *state;
    STORE(f, 1, {GEMV, 1}, {ROWDOT, 3}, {VECDOT, 1}, {HOST, 1});
    STORE(f, 512, {PACKED, 100}, {NATIVE, 100}, {VECDOT, 400}, {HOST, 80});
    assert_int_equal(plan(f, square, 4), QT_HOLD_HOST);
    STORE(f, 8, {PACKED, 2}, {NATIVE, 6}, {VECDOT, 6}, {HOST, 5});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    assert_float_equal(f->plan->seconds[QT_HOLD_PACKED], 1e-3 * (128 + 16 * 2 + 100), 1e-6);
}

static void small_batches_count_only_where_they_are_a_fair_race(void **state) {
    struct fixture *f = *state;
    for (int experts = 0; experts < 2; experts++) {
        f->shape.sizes[QT_EXPERTS] = experts;
        STORE(f, 1, {GEMV, 1}, {ROWDOT, 3}, {VECDOT, 1}, {HOST, 1});
        STORE(f, experts ? 32 : 512, {PACKED, 100}, {NATIVE, 100}, {VECDOT, 400}, {HOST, 80});
    }
    f->shape = qt_matmul_shape(QT_Q4_K, 2048, 4096, false);
    STORE(f, 8, {PACKED, 1}, {NATIVE, 3});
    assert_int_equal(plan(f, square, 4), QT_HOLD_HOST);
    assert_int_equal(f->plan->basis, QT_BASIS_MEASURED);
    STORE(f, 8, {VECDOT, 20}, {HOST, 20});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    assert_int_equal(f->plan->basis, QT_BASIS_BORROWED);
    assert_int_equal(plan(f, qt_matmul_shape(QT_Q4_K, 4096, 4096, true), 4), QT_HOLD_HOST);
}

static void the_blocks_stay_beside_a_pack_only_for_a_clear_gain(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    STORE(f, 1, {VECDOT, 0.97});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    assert_string_equal(at(f, 1), GEMV);
    STORE(f, 1, {VECDOT, 0.9});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    assert_string_equal(at(f, 1), VECDOT);
    assert_true(f->plan->reads_original);
    STORE(f, 512, {VECDOT, 90});
    assert_int_equal(plan(f, square, 4), QT_HOLD_NATIVE);
}

static void the_workload_decides_where_no_hold_wins_both(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    STORE(f, 1, {HOST, 0.5});
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
    f->settings.workload = QT_GENERATE;
    assert_int_equal(plan(f, square, 4), QT_HOLD_HOST);
    assert_string_equal(at(f, 512), HOST);
    STORE(f, 512, {HOST, 120});
    f->settings.workload = QT_BALANCED;
    assert_int_equal(plan(f, square, 4), QT_HOLD_HOST);
    f->settings.workload = QT_PROMPT;
    assert_int_equal(plan(f, square, 4), QT_HOLD_PACKED);
}

static void without_its_pack_a_tensor_takes_the_best_of_the_rest(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    plan(f, square, 4);
    assert_string_equal(lookup(f, false, 1, 4), VECDOT);
    assert_string_equal(lookup(f, false, 512, 4), NATIVE);
    f->settings.pack_bytes = 0;
    assert_int_equal(plan(f, square, 4), QT_HOLD_NATIVE);
    assert_int_equal(f->plan->pack_bytes, 0);
}

static void the_nearest_shape_and_thread_count_are_borrowed(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    f->threads = 32;
    store_a_winning_pack(f);
    STORE(f, 1, {PACKED, 0.5});
    f->threads = 4;
    f->shape.sizes[QT_K] = 256;
    store_a_winning_pack(f);
    STORE(f, 1, {PACKED, 0.5});

    plan(f, qt_matmul_shape(QT_Q4_K, 4096, 3072, false), 4);
    assert_int_equal(f->plan->basis, QT_BASIS_BORROWED);
    assert_string_equal(lookup(f, true, 1, 6), GEMV);
    assert_string_equal(lookup(f, true, 1, 24), PACKED);
    plan(f, qt_matmul_shape(QT_Q4_K, 4096, 512, false), 4);
    assert_string_equal(at(f, 1), PACKED);
    plan(f, qt_matmul_shape(QT_Q5_K, 4096, 4096, false), 4);
    assert_int_equal(f->plan->basis, QT_BASIS_DEFAULT);
}

static void one_failure_bars_a_variant_from_the_whole_format(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    f->shape.sizes[QT_M] = 64;
    STORE(f, 3, {GEMV, 0});
    for (int forced = 0; forced < 2; forced++) {
        snprintf(f->settings.variant, sizeof f->settings.variant, "%s", forced ? GEMV : "");
        plan(f, square, 4);
        for (int n = 1; n < 600; n++)
            assert_string_not_equal(at(f, n), GEMV);
    }
}

static void a_forced_variant_runs_however_slow_it_is(void **state) {
    struct fixture *f = *state;
    store_a_winning_pack(f);
    snprintf(f->settings.variant, sizeof f->settings.variant, "rowdot");
    assert_int_equal(plan(f, square, 4), QT_HOLD_NATIVE);
    assert_int_equal(f->plan->basis, QT_BASIS_FORCED);
    assert_string_equal(at(f, 1), ROWDOT);
    assert_string_equal(at(f, 512), ROWDOT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_n_gets_its_own_winner),
        TEST(a_challenger_must_beat_the_default_by_more_than_the_noise),
        TEST(a_win_must_be_repeated),
        TEST(a_race_without_the_default_has_not_beaten_it),
        TEST(busier_and_farther_evidence_needs_a_larger_margin),
        TEST(blas_is_weighed_by_the_same_rule),
        TEST(another_regime_says_nothing),
        TEST(an_implausible_race_moves_nothing_and_quotes_no_gain),
        TEST(a_veto_holds_for_borrowed_races_too_and_until_new_ones),
        TEST(the_default_hold_stays_unless_another_wins_twice),
        TEST(a_hold_that_wins_the_ends_may_lose_on_small_batches),
        TEST(small_batches_count_only_where_they_are_a_fair_race),
        TEST(the_blocks_stay_beside_a_pack_only_for_a_clear_gain),
        TEST(the_workload_decides_where_no_hold_wins_both),
        TEST(without_its_pack_a_tensor_takes_the_best_of_the_rest),
        TEST(the_nearest_shape_and_thread_count_are_borrowed),
        TEST(one_failure_bars_a_variant_from_the_whole_format),
        TEST(a_forced_variant_runs_however_slow_it_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
