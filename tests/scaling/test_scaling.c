// Scales rows with every variant, between guard pages, and compares with the definition.
#include <math.h>
#include <string.h>

#include "tests/kernels/harness.h"
#include "tests/support/team.h"
#include "variants/scaling/scaling.h"

enum { HEADS = 3, TOKENS = 2, SEQUENCES = 2, ROWS = HEADS * TOKENS * SEQUENCES, GAP = 5 };
enum { ZERO_ROW = 4, NAN_ROW = 7 };

enum kind { FACTORS, NORM, WEIGHTED_NORM, KINDS };

struct run {
    const struct qt_candidate *variant;
    struct qt_scaling_problem problem;
};

static void run_member(const void *shared, int ith, int nth) {
    const struct run *run = shared;
    qt_scaling_drive(qt_unit_variant_of(run->variant), &run->problem, ith, nth);
}

static void check_row(const struct qt_scaling_problem *p, int row, const float *x) {
    double squares = 0;
    for (int i = 0; i < p->width; i++)
        squares += (double)x[i] * x[i];
    const double factor = 1 / sqrt(squares / (double)p->width + p->epsilon);
    for (int i = 0; i < p->width; i++) {
        const struct qt_expected expected = {
            p->factors ? x[i] * p->factors[row] : x[i] * factor * (p->weights ? p->weights[i] : 1),
            qt_scaling_expected(p, row, i).tolerance};
        assert_true(is_as_expected(p->y[row * p->width + i], expected));
    }
}

// The rows of x have gaps, and lie with tokens innermost, unlike those of y.
static size_t offset_of(int row, int width) {
    const int head = row % HEADS, token = row / HEADS % TOKENS, sequence = row / HEADS / TOKENS;
    return (size_t)((sequence * HEADS + head) * TOKENS + token) * (width + GAP);
}

static void check(enum kind kind, int width, int threads, enum guard guard) {
    const size_t stride = (width + GAP) * sizeof(float), y_bytes = sizeof(float) * ROWS * width;
    const size_t bytes[] = {ROWS * stride - GAP * sizeof(float),
                            sizeof(float) * (kind == FACTORS ? ROWS : width), y_bytes, y_bytes};
    float *all[QT_COUNT(bytes)];
    for (size_t i = 0; i < QT_COUNT(all); i++) {
        all[i] = guarded_new(bytes[i], guard);
        qt_random_activations(&(uint64_t){i + 1}, all[i], (int64_t)(bytes[i] / sizeof(float)));
    }
    float *x = all[0], *constants = all[1], *y = all[2], *in_place = all[3];
    memset(x + offset_of(ZERO_ROW, width), 0, width * sizeof(float));
    x[offset_of(NAN_ROW, width) + width / 2] = NAN;
    guarded_make_read_only(x, bytes[0]);
    guarded_make_read_only(constants, bytes[1]);
    const struct qt_scaling_problem apart = {
        .width = width,
        .counts = {HEADS, TOKENS, SEQUENCES},
        .x = x,
        .x_strides = {TOKENS * stride, stride, stride * HEADS * TOKENS},
        .y = y,
        .factors = kind == FACTORS ? constants : NULL,
        .epsilon = 1e-3f,
        .weights = kind == WEIGHTED_NORM ? constants : NULL};

    struct run run;
    for (int v = 0; !(run.variant = qt_scaling_operation.candidate_at(v))->is_handoff; v++) {
        memset(y, 0x7b, y_bytes);
        run.problem = apart;
        run_team(run_member, &run, threads);
        for (int row = 0; row < ROWS; row++) {
            check_row(&apart, row, x + offset_of(row, width));
            memcpy(in_place + row * width, x + offset_of(row, width), width * sizeof(float));
        }
        run.problem.x = run.problem.y = in_place;
        memcpy(run.problem.x_strides,
               (size_t[]){y_bytes / ROWS, y_bytes / ROWS * HEADS, y_bytes / SEQUENCES},
               sizeof run.problem.x_strides);
        run_team(run_member, &run, 1);
        assert_memory_equal(in_place, y, y_bytes);
    }
    for (size_t i = 0; i < QT_COUNT(all); i++)
        guarded_free(all[i], bytes[i]);
}

static void ragged_rows_are_right_in_place_and_on_any_team(void **state) {
    (void)state;
    static const int widths[] = {1, 3, 4, 7, 8, 15, 16, 17, 31, 32, 33, 64, 147, 576};
    static const int teams[] = {1, 2, 5, 64};
    for (size_t i = 0; i < QT_COUNT(widths) * KINDS; i++)
        check(i % KINDS, widths[i / KINDS], teams[i % QT_COUNT(teams)],
              i / KINDS % 2 ? GUARD_BEFORE : GUARD_AFTER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ragged_rows_are_right_in_place_and_on_any_team),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
