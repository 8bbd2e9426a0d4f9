// The tiers of qtune validate, on transcripts made for the purpose.
#include "tests/support/unit.h"
#include "tuner/validate/agreement.h"

#include <math.h>

static struct qt_transcript stock, hooked, control;

// Token i has rank i, and the ranks lie `spacing` apart, `shift` below stock's.
static void fill(struct qt_transcript *transcript, double spacing, double shift) {
    for (int prompt = 0; prompt < QT_PROMPTS; prompt++)
        for (int i = 0; i < QT_STEPS; i++) {
            struct qt_step *step = &transcript->steps[prompt][i];
            step->count = QT_CANDIDATES;
            for (int rank = 0; rank < QT_CANDIDATES; rank++) {
                step->tokens[rank] = rank;
                step->logprobs[rank] = -2 - spacing * rank - shift;
            }
        }
}

// At the last prompt, the two runs prefer each other's second token, by these leads.
static void diverge(int step, double stock_lead, double lead) {
    struct qt_step *ours = &stock.steps[QT_PROMPTS - 1][step];
    struct qt_step *theirs = &hooked.steps[QT_PROMPTS - 1][step];
    ours->logprobs[0] = ours->logprobs[1] + stock_lead;
    theirs->logprobs[0] = theirs->logprobs[1] + lead;
    theirs->tokens[0] = 1;
    theirs->tokens[1] = 0;
}

static int reset(void **state) {
    (void)state;
    fill(&stock, 0.25, 0);
    fill(&hooked, 0.25, 0.125);
    return 0;
}

static void identical_tokens_are_tier_1(void **state) {
    (void)state;
    assert_int_equal(qt_tier(&stock, &hooked, NULL), 1);
    assert_true(qt_drift(&stock, &hooked) == 0.125);
}

static void a_tie_must_be_near_in_both_runs(void **state) {
    (void)state;
    diverge(QT_STEPS - 1, 0.099, 0.099);
    assert_int_equal(qt_tier(&stock, &hooked, NULL), 2);
    diverge(QT_STEPS - 1, 0.101, 0.01);
    assert_int_equal(qt_tier(&stock, &hooked, NULL), 0);
    diverge(QT_STEPS - 1, 0.01, 0.101);
    assert_int_equal(qt_tier(&stock, &hooked, NULL), 0);
}

static void only_the_first_divergence_counts_for_tier_2(void **state) {
    (void)state;
    diverge(5, 0.01, 0.01);
    diverge(6, 1, 1);
    assert_int_equal(qt_tier(&stock, &hooked, NULL), 2);
    diverge(4, 1, 1);
    assert_int_equal(qt_first_divergence(&stock, &hooked, QT_PROMPTS - 1).step, 4);
    assert_int_equal(qt_tier(&stock, &hooked, NULL), 0);
}

static void tier_3_allows_twice_the_drift_of_the_control(void **state) {
    (void)state;
    diverge(0, 0.25, 0.25);
    const double drift = qt_drift(&stock, &hooked);
    fill(&control, 0.25, 0.51 * drift);
    assert_int_equal(qt_tier(&stock, &hooked, &control), 3);
    fill(&control, 0.25, 0.49 * drift);
    assert_int_equal(qt_tier(&stock, &hooked, &control), 0);
}

static void a_control_without_drift_certifies_nothing(void **state) {
    (void)state;
    fill(&hooked, 0.25, 0);
    diverge(0, 0.11, 0.11);
    assert_int_equal(qt_tier(&stock, &hooked, &stock), 0);
}

static void other_tokens_with_like_probabilities_are_far_off(void **state) {
    (void)state;
    fill(&hooked, 0, 0);
    for (int prompt = 0; prompt < QT_PROMPTS; prompt++)
        for (int i = 0; i < QT_STEPS; i++)
            for (int rank = 0; rank < QT_CANDIDATES; rank++)
                hooked.steps[prompt][i].tokens[rank] += QT_CANDIDATES;
    assert_true(isinf(qt_first_divergence(&stock, &hooked, 0).lead));
    assert_true(qt_drift(&stock, &hooked) >= 0.25 * (QT_CANDIDATES - QT_DRIFT_CANDIDATES));
    assert_int_equal(qt_tier(&stock, &hooked, NULL), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(identical_tokens_are_tier_1, reset),
        cmocka_unit_test_setup(a_tie_must_be_near_in_both_runs, reset),
        cmocka_unit_test_setup(only_the_first_divergence_counts_for_tier_2, reset),
        cmocka_unit_test_setup(tier_3_allows_twice_the_drift_of_the_control, reset),
        cmocka_unit_test_setup(a_control_without_drift_certifies_nothing, reset),
        cmocka_unit_test_setup(other_tokens_with_like_probabilities_are_far_off, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
