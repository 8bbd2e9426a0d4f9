#include "tests/kernels/harness.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/bytes.h"
#include "tests/support/team.h"
#include "variants/matmul/driver.h"

enum { MAX_THREADS = 64, GAP = 3, ROW_GAP = 6, UNTOUCHED = 0xff };

static char running[160];

static void name_the_culprit(int number) {
    static const char crash[] = "\ncrash in ";
    const bool told = write(STDERR_FILENO, crash, sizeof crash - 1) > 0 &&
                      write(STDERR_FILENO, running, strlen(running)) > 0;
    (void)told;
    (void)signal(number, SIG_DFL); // the instruction faults again, where a debugger can see it
}

struct run {
    const struct qt_matmul_variant *variant;
    const struct qt_matmul_problem *problem;
    struct qt_workspace *workspace;
};

static void run_member(const void *shared, int ith, int nth) {
    const struct run *run = shared;
    qt_matmul_run(run->variant, run->problem, run->workspace, ith, nth);
}

void run_on_threads(const struct qt_matmul_variant *variant,
                    const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                    int threads) {
    assert_in_range(threads, 1, MAX_THREADS);
    assert_true(qt_matmul_reserve(workspace, variant, problem->format, problem->k, threads));
    (void)snprintf(running, sizeof running, "%s on %s, m = %d, k = %d, n = %d, %d threads\n",
                   variant->candidate.name, qt_formats[problem->format].name, (int)problem->m,
                   (int)problem->k, problem->product_count ? (int)problem->products->n : 0,
                   threads);
    // cmocka's own handlers jump to the main thread's stack, from whichever thread faults.
    const sighandler_t on_segv = signal(SIGSEGV, name_the_culprit);
    const sighandler_t on_ill = signal(SIGILL, name_the_culprit);
    run_team(run_member, &(struct run){variant, problem, workspace}, threads);
    (void)signal(SIGSEGV, on_segv);
    (void)signal(SIGILL, on_ill);
}

static size_t x_bytes(const struct trial *t) {
    return (t->n * t->x_stride - GAP) * sizeof(float);
}

static size_t y_bytes(const struct trial *t) {
    return (t->n * t->y_stride - GAP) * sizeof(float);
}

static size_t weight_bytes(const struct trial *t, enum qt_layout layout) {
    return layout == QT_NATIVE ? (t->m - 1) * t->row_stride + qt_row_bytes(t->format, t->k)
                               : qt_matrix_bytes(t->format, layout, t->m, t->k);
}

// Gaps hold NaNs, which spoil any result that reads one.
static struct trial draw_trial(enum qt_format_id format, int64_t m, int64_t n, int64_t k,
                               enum guard guard, size_t row_gap) {
    const size_t row_bytes = qt_row_bytes(format, k);
    struct trial t = {format, m, n, k, k + GAP, m + GAP, row_bytes + row_gap, .guard = guard};
    uint64_t seed = ((format * 1000 + m) * 1000 + n) * 100000 + k;
    uint8_t *weights = t.weights[QT_NATIVE] = guarded_new(weight_bytes(&t, QT_NATIVE), guard);
    t.x = guarded_new(x_bytes(&t), guard);
    t.y = guarded_new(y_bytes(&t), guard);
    t.expected = calloc(m * n, sizeof *t.expected);
    assert_non_null(t.expected);
    qt_random_weights(format, &seed, weights, m * k);
    for (int64_t row = m - 1; row > 0; row--) {
        memmove(weights + row * t.row_stride, weights + row * row_bytes, row_bytes);
        memset(weights + row * t.row_stride - row_gap, UNTOUCHED, row_gap);
    }
    memset(t.x, UNTOUCHED, x_bytes(&t));
    for (int64_t column = 0; column < n; column++)
        qt_random_activations(&seed, t.x + column * t.x_stride, k);
    return t;
}

struct trial trial_new(enum qt_format_id format, int64_t m, int64_t n, int64_t k) {
    return draw_trial(format, m, n, k, GUARD_AFTER, 0);
}

struct trial trial_new_spaced(enum qt_format_id format, int64_t m, int64_t n, int64_t k) {
    return draw_trial(format, m, n, k, GUARD_BEFORE, ROW_GAP);
}

void trial_free(struct trial *t) {
    for (int layout = 0; layout < QT_LAYOUT_COUNT; layout++)
        if (t->weights[layout])
            guarded_free(t->weights[layout], weight_bytes(t, layout));
    guarded_free(t->x, x_bytes(t));
    guarded_free(t->y, y_bytes(t));
    free(t->expected);
}

void trial_expect(struct trial *t) {
    for (int64_t i = 0; i < t->m * t->n; i++)
        t->expected[i] = (t->precise ? qt_precise_reference : qt_matmul_reference)(
            t->format, t->weights[QT_NATIVE] + i % t->m * t->row_stride,
            t->x + i / t->m * t->x_stride, t->k);
}

const void *trial_weights(struct trial *t, enum qt_layout layout) {
    if (!t->sealed) {
        guarded_make_read_only(t->weights[QT_NATIVE], weight_bytes(t, QT_NATIVE));
        guarded_make_read_only(t->x, x_bytes(t));
        t->sealed = true;
    }
    if (!t->weights[layout]) {
        const size_t bytes = weight_bytes(t, layout);
        t->weights[layout] = memset(guarded_new(bytes, t->guard), UNTOUCHED, bytes);
        for (int share = 0; share < 3; share++)
            qt_pack(t->format, layout, t->weights[QT_NATIVE], t->row_stride, t->m, t->k,
                    t->weights[layout], share, 3);
        guarded_make_read_only(t->weights[layout], bytes);
    }
    return t->weights[layout];
}

bool is_as_expected(float got, struct qt_expected expected) {
    if (isfinite(expected.value))
        return isinf(expected.tolerance) || fabs(got - expected.value) <= expected.tolerance;
    return !isfinite(got);
}

static void check_outputs(const struct trial *t, int64_t rows, int64_t first_column) {
    for (int64_t column = 0; column < t->n; column++) {
        const float *y = t->y + column * t->y_stride;
        const struct qt_expected *expected = t->expected + column * t->m;
        const int64_t written = column < first_column ? 0 : rows;
        for (int64_t row = 0; row < written; row++)
            if (!is_as_expected(y[row], expected[row]))
                fail_msg("%srow %d of column %d is %.9g, not %.9g within %.3g", running, (int)row,
                         (int)(column - first_column), y[row], expected[row].value,
                         expected[row].tolerance);
        for (int64_t row = written; row < (column + 1 < t->n ? t->y_stride : t->m); row++)
            if (qt_load32(y + row) != UNTOUCHED * 0x01010101u)
                fail_msg("%swrote beside its outputs", running);
    }
}

// Kept, so that every run finds it dirty.
static struct qt_workspace *the_workspace(void) {
    static struct qt_workspace *workspace;
    if (!workspace)
        workspace = qt_workspace_new();
    return workspace;
}

static void run_and_check(struct trial *t, const struct qt_matmul_variant *variant, int64_t rows,
                          int64_t columns, int threads) {
    const int64_t first = t->n - columns;
    const struct qt_product product = {.weights = trial_weights(t, variant->layout),
                                       .n = columns,
                                       .x = t->x + first * t->x_stride,
                                       .y = t->y + first * t->y_stride,
                                       .x_stride = t->x_stride,
                                       .y_stride = t->y_stride};
    const struct qt_matmul_problem problem = {t->format,     rows,     t->k,
                                              t->row_stride, &product, .product_count = 1};
    memset(t->y, UNTOUCHED, y_bytes(t));
    run_on_threads(variant, &problem, the_workspace(), threads);
    check_outputs(t, rows, first);
}

void trial_run(struct trial *t, const struct qt_matmul_variant *variant, int threads) {
    run_and_check(t, variant, t->m, t->n, threads);
}

void trial_run_part(struct trial *t, const struct qt_matmul_variant *variant, int64_t rows,
                    int64_t columns) {
    run_and_check(t, variant, rows, columns, 1);
}

// What the variant before left in the scratch could stand in for what this one fails to write.
static void fill_scratch(const struct trial *t, const struct qt_matmul_variant *variant,
                         int threads, int byte) {
    struct qt_workspace *workspace = the_workspace();
    assert_true(qt_matmul_reserve(workspace, variant, t->format, t->k, threads));
    const struct qt_matmul_scratch scratch = qt_matmul_scratch_of(variant, t->format, t->k);
    const int64_t tiles = QT_DIV_UP(t->n, variant->kernels[t->format].columns);
    memset(workspace->shared, byte, QT_MIN(tiles, scratch.tiles) * scratch.tile_bytes);
    for (int ith = 0; ith < threads; ith++)
        memset(workspace->own + ith * workspace->own_bytes, byte, scratch.own_bytes);
}

void trial_run_twice(struct trial *t, const struct qt_matmul_variant *variant, int threads) {
    void *alone = guarded_new(y_bytes(t), GUARD_AFTER);
    fill_scratch(t, variant, 1, 0xff);
    trial_run(t, variant, 1);
    memcpy(alone, t->y, y_bytes(t));
    fill_scratch(t, variant, threads, 0x4b);
    trial_run(t, variant, threads);
    if (memcmp(alone, t->y, y_bytes(t)) != 0)
        fail_msg("%sgives other bits than on one thread", running);
    guarded_free(alone, y_bytes(t));
}
