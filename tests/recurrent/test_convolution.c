// Joins and then filters with every variant, between guard pages, and compares with the definition.
#include <math.h>
#include <string.h>

#include "tests/kernels/harness.h"
#include "tests/support/team.h"
#include "variants/convolution/convolution.h"

enum { GAP = 5, SEQUENCES = 2 };

struct run {
    const struct qt_candidate *variant;
    struct qt_convolution_problem problem;
    struct qt_workspace *workspace;
};

static void run_member(const void *shared, int ith, int nth) {
    const struct run *run = shared;
    qt_convolution_drive(qt_unit_variant_of(run->variant), &run->problem, run->workspace, ith, nth);
}

struct floats {
    float *at;
    size_t count;
};

static struct floats new_floats(size_t count, enum guard guard) {
    const struct floats floats = {guarded_new(count * sizeof(float), guard), count};
    qt_random_activations(&(uint64_t){count}, floats.at, (int64_t)count);
    return floats;
}

// One value of the tokens is a NaN.
static void check(int channels, int taps, int n, int threads, enum guard guard) {
    const int length = taps - 1 + n, stride = channels + GAP, windows = SEQUENCES * channels;
    struct floats all[] = {new_floats((size_t)windows * (taps - 1), guard),
                           new_floats((size_t)SEQUENCES * n * stride - GAP, guard),
                           new_floats((size_t)channels * taps, guard),
                           new_floats((size_t)windows * length, guard),
                           new_floats((size_t)windows * n, guard)};
    float *earlier = all[0].at, *x = all[1].at, *weights = all[2].at, *joined = all[3].at;
    float *y = all[4].at;
    x[n / 2 * stride + channels / 2] = NAN;
    for (int i = 0; i < 3; i++)
        guarded_make_read_only(all[i].at, all[i].count * sizeof(float));
    const struct qt_convolution_problem join = {
        true, {channels, taps, n, earlier, joined, x, stride}, SEQUENCES, (size_t)n * stride};
    const struct qt_convolution_problem filter = {
        false, {channels, taps, n, weights, joined, y, channels}, SEQUENCES, (size_t)n * channels};

    struct run run = {.workspace = qt_workspace_new()};
    assert_true(qt_workspace_reserve(run.workspace, 0, 0, threads));
    for (int v = 0; !(run.variant = qt_convolution_operation.candidate_at(v))->is_handoff; v++) {
        memset(joined, 0x7b, all[3].count * sizeof(float));
        memset(y, 0x7b, all[4].count * sizeof(float));
        run.problem = join;
        run_team(run_member, &run, threads);
        run.problem = filter;
        run_team(run_member, &run, threads);
        for (int window = 0; window < windows; window++) {
            const int sequence = window / channels, c = window % channels;
            const float *values = joined + window * length;
            assert_memory_equal(values, earlier + window * (taps - 1), (taps - 1) * sizeof(float));
            for (int t = 0; t < n; t++) {
                const int token = sequence * n + t;
                assert_memory_equal(&values[taps - 1 + t], &x[token * stride + c], sizeof(float));
                struct qt_expected sum = {
                    0, qt_convolution_expected(&filter, sequence, c, t).tolerance};
                for (int tap = 0; tap < taps; tap++)
                    sum.value += (double)values[t + tap] * weights[c * taps + tap];
                assert_true(is_as_expected(y[token * channels + c], sum));
            }
        }
    }
    qt_workspace_free(run.workspace);
    for (size_t i = 0; i < QT_COUNT(all); i++)
        guarded_free(all[i].at, all[i].count * sizeof(float));
}

static void ragged_tokens_and_channels_are_right(void **state) {
    (void)state;
    static const int counts[] = {1, 2, 3, 4, 5, 15, 16, 17, 32, 33, 64, 67};
    for (size_t i = 0; i < QT_COUNT(counts); i++) {
        check(83, 4, counts[i], 1 + (int)i % 5, GUARD_AFTER);
        check(counts[i], 4, 21, 2, i % 2 ? GUARD_BEFORE : GUARD_AFTER);
    }
}

static void every_count_of_taps_is_right(void **state) {
    (void)state;
    for (int taps = 2; taps <= QT_MAX_TAPS; taps++) {
        check(64, taps, 1, 3, taps % 2 ? GUARD_BEFORE : GUARD_AFTER);
        check(64, taps, 34, taps == 4 ? 64 : 1, GUARD_AFTER);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ragged_tokens_and_channels_are_right),
        cmocka_unit_test(every_count_of_taps_is_right),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
