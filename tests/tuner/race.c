// Races on a simulated machine, whose clock moves only when a sample is taken.
#include "tuner/measure/racing.h"

#include "tests/support/unit.h"
#include "variants/random/random.h"

#include <math.h>

enum { ENTRANTS = 25, SEEDS = 200 };
static const double SAMPLE_SECONDS = 2e-3, ALLOWANCE = 0.8;

struct weather {
    double jitter;  // of every sample, as a share
    double stalled; // share of the samples that a hypervisor slows, unseen
    double crowded; // share of the samples that another process slows, which is seen
    double frozen;  // share of the samples in which one thread stands still for long, which is seen
    double swing;   // the whole machine runs this much slower for spells of about 0.1 s
};

struct machine {
    struct weather weather;
    uint64_t seed;
    double now;
    bool slow_spell;
    double seconds[ENTRANTS]; // the truth
    int turns[ENTRANTS];
    enum qt_turn third_turn[ENTRANTS];
    struct qt_entrant entrants[ENTRANTS];
};

// cmocka's assert_float_equal lets a NaN or an infinity pass.
static bool is_near(double got, double wanted, double tolerance) {
    return fabs(got - wanted) <= tolerance;
}

static double uniform(struct machine *m) {
    return (double)(qt_random(&m->seed) >> 11) * 0x1p-53;
}

static double read_clock(void *context) {
    return ((struct machine *)context)->now;
}

static enum qt_turn take_sample(void *context, int entrant, struct qt_sample *sample) {
    struct machine *m = context;
    if (++m->turns[entrant] == 3 && m->third_turn[entrant] != QT_TURN_TAKEN)
        return m->third_turn[entrant];
    const bool crowded = uniform(m) < m->weather.crowded;
    double seconds = m->seconds[entrant] * (1 + m->weather.jitter * (uniform(m) + uniform(m) - 1));
    seconds *= crowded ? 1.5 + uniform(m) : 1;
    seconds *= uniform(m) < m->weather.stalled ? 1 + 2 * uniform(m) : 1;
    seconds *= m->slow_spell ? 1 + m->weather.swing : 1;
    const double cost = seconds * ceil(SAMPLE_SECONDS / m->seconds[entrant]);
    const double freeze = uniform(m) < m->weather.frozen ? 0.5 : 0;
    *sample =
        (struct qt_sample){seconds * (1 + freeze / cost / 2), cost, .disturbed = crowded || freeze};
    m->now += cost + freeze;
    m->slow_spell ^= uniform(m) < cost / 0.1;
    return QT_TURN_TAKEN;
}

// Half are close rivals, and the rest up to twenty times slower.
static struct machine machine_of(uint64_t seed, struct weather weather) {
    struct machine m = {.weather = weather, .seed = seed};
    for (int i = 0; i < ENTRANTS; i++) {
        const double slowest = uniform(&m) < 0.5 ? 1.6 : 20;
        m.seconds[i] = 5e-4 * pow(slowest, uniform(&m));
    }
    m.slow_spell = seed % 2;
    return m;
}

// One at a millisecond, and the rest `ratio` times slower.
static struct machine with_leader(double ratio) {
    struct machine m = {.weather.jitter = 0.01};
    for (int i = 0; i < ENTRANTS; i++)
        m.seconds[i] = i ? ratio * 1e-3 : 1e-3;
    return m;
}

static bool run(struct machine *m, double allowance) {
    return qt_run_race(
        &(struct qt_racing){m->entrants, ENTRANTS, allowance, read_clock, take_sample, m});
}

static struct qt_estimate estimate(struct machine *m, int entrant) {
    return qt_estimate_of(&(struct qt_racing){.entrants = m->entrants, .count = ENTRANTS}, entrant);
}

static double regret(struct machine *m) {
    int winner = 0, best = 0;
    for (int i = 0; i < ENTRANTS; i++) {
        winner = estimate(m, i).seconds < estimate(m, winner).seconds ? i : winner;
        best = m->seconds[i] < m->seconds[best] ? i : best;
    }
    return m->seconds[winner] / m->seconds[best] - 1;
}

static void winners_hold_in(const char *name, struct weather weather) {
    double mean = 0, worst = 0, seconds = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
        struct machine m = machine_of(seed, weather);
        assert_true(run(&m, ALLOWANCE));
        mean += regret(&m) / SEEDS;
        worst = fmax(worst, regret(&m));
        seconds += m.now / SEEDS;
    }
    print_message("%s: simulated regret %.2f%%, at worst %.1f%%, in races of %.2f s\n", name,
                  100 * mean, 100 * worst, seconds);
    assert_true(mean < 0.01);
    assert_true(worst < 0.10);
}

static void winners_hold_on_a_quiet_machine(void **state) {
    (void)state;
    winners_hold_in("quiet", (struct weather){.jitter = 0.03});
}

static void winners_hold_beside_a_busy_process(void **state) {
    (void)state;
    winners_hold_in("crowded", (struct weather){.jitter = 0.03, .crowded = 0.7});
}

static void winners_hold_through_unseen_stalls(void **state) {
    (void)state;
    winners_hold_in("stalled", (struct weather){.jitter = 0.03, .stalled = 0.15});
}

static void winners_hold_through_long_freezes(void **state) {
    (void)state;
    winners_hold_in("freezing", (struct weather){.jitter = 0.03, .frozen = 0.02});
}

static void winners_hold_while_the_machine_changes_speed(void **state) {
    (void)state;
    winners_hold_in("swinging", (struct weather){.jitter = 0.03, .swing = 0.3});
}

static void clear_losers_drop_out_early(void **state) {
    (void)state;
    struct machine m = with_leader(5);
    assert_true(run(&m, 10));
    assert_true(m.turns[0] >= 7);
    for (int i = 1; i < ENTRANTS; i++) {
        assert_int_equal(m.turns[i], 1);
        assert_true(is_near(estimate(&m, i).seconds, 5e-3, 1e-4));
    }
}

static void kept_entrants_and_leaders_of_other_categories_stay_longer(void **state) {
    (void)state;
    struct machine m = with_leader(5);
    m.entrants[1].kept = true;
    m.entrants[2].category = 1;
    assert_true(run(&m, 10));
    assert_true(m.turns[1] >= 7);
    assert_int_equal(m.turns[2], 3);
}

static void a_race_ends_with_its_allowance(void **state) {
    (void)state;
    struct machine m = with_leader(1);
    m.weather.jitter = 0.1;
    assert_true(run(&m, 0.3));
    const double round = ENTRANTS * SAMPLE_SECONDS * 1.1;
    assert_true(m.now >= 0.3 && m.now <= 0.3 + round);
}

static void everyone_is_sampled_once_even_without_time(void **state) {
    (void)state;
    struct machine m = with_leader(1);
    assert_true(run(&m, 0));
    for (int i = 0; i < ENTRANTS; i++)
        assert_int_equal(estimate(&m, i).samples, 1);
}

static void a_limit_is_the_best_of_several_samples_and_nobodys_rival(void **state) {
    (void)state;
    struct machine m = with_leader(5);
    m.entrants[0] = (struct qt_entrant){.aside = true, .count = 1, .samples = {{9, .cost = 9}}};
    assert_true(run(&m, 0));
    assert_int_equal(m.turns[0], 4);
    assert_true(is_near(estimate(&m, 0).seconds, 1e-3, 1e-5));
    for (int i = 0; i < m.entrants[0].count; i++)
        assert_true(estimate(&m, 0).seconds <= m.entrants[0].samples[i].seconds);
    assert_int_equal(m.turns[1], 1);

    m = with_leader(5);
    m.entrants[0].aside = true;
    assert_true(run(&m, 10));
    assert_true(m.turns[1] >= 7);
}

static void a_leader_that_fails_has_no_time_and_the_rest_race_on(void **state) {
    (void)state;
    struct machine m = with_leader(5);
    m.third_turn[0] = QT_TURN_FAILED;
    assert_true(run(&m, 10));
    assert_int_equal(m.turns[0], 3);
    assert_int_equal(estimate(&m, 0).samples, 0);
    assert_true(m.turns[1] >= 7);
}

static void an_aborted_turn_ends_the_race(void **state) {
    (void)state;
    struct machine m = with_leader(1);
    m.third_turn[4] = QT_TURN_ABORTED;
    assert_false(run(&m, 10));
    for (int i = 0; i < ENTRANTS; i++)
        assert_in_range(m.turns[i], 2, 3);
}

static void an_estimate_is_the_median_without_outliers(void **state) {
    (void)state;
    struct qt_entrant entrant = {.count = 5,
                                 .samples = {{.seconds = 9, .round = 1},
                                             {.seconds = 1.02, .round = 2},
                                             {.seconds = 1, .round = 3},
                                             {.seconds = 3, .round = 4},
                                             {.seconds = 0.99, .round = 5}}};
    const struct qt_estimate got =
        qt_estimate_of(&(struct qt_racing){.entrants = &entrant, .count = 1}, 0);
    assert_true(is_near(got.seconds, 1, 1e-6));
    assert_true(is_near(got.spread, 0.01, 1e-6));
    assert_int_equal(got.samples, 3);
}

static void a_lucky_sample_gives_a_doubtful_estimate(void **state) {
    (void)state;
    struct qt_entrant entrant = {
        .count = 3,
        .samples = {{1.4, .disturbed = true}, {.seconds = 1}, {1.5, .disturbed = true}}};
    const struct qt_racing race = {.entrants = &entrant, .count = 1};
    assert_true(is_near(qt_estimate_of(&race, 0).seconds, 1, 1e-6));
    assert_true(qt_estimate_of(&race, 0).spread >= 0.1);
    entrant.samples[entrant.count++] = (struct qt_sample){.seconds = 1.01};
    assert_true(qt_estimate_of(&race, 0).spread < 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(winners_hold_on_a_quiet_machine),
        cmocka_unit_test(winners_hold_beside_a_busy_process),
        cmocka_unit_test(winners_hold_through_unseen_stalls),
        cmocka_unit_test(winners_hold_through_long_freezes),
        cmocka_unit_test(winners_hold_while_the_machine_changes_speed),
        cmocka_unit_test(clear_losers_drop_out_early),
        cmocka_unit_test(kept_entrants_and_leaders_of_other_categories_stay_longer),
        cmocka_unit_test(a_race_ends_with_its_allowance),
        cmocka_unit_test(everyone_is_sampled_once_even_without_time),
        cmocka_unit_test(a_limit_is_the_best_of_several_samples_and_nobodys_rival),
        cmocka_unit_test(a_leader_that_fails_has_no_time_and_the_rest_race_on),
        cmocka_unit_test(an_aborted_turn_ends_the_race),
        cmocka_unit_test(an_estimate_is_the_median_without_outliers),
        cmocka_unit_test(a_lucky_sample_gives_a_doubtful_estimate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
