#include "tests/kernels/harness.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernels/bytes.h"
#include "tests/support/unit.h"
#include "variants/workspace.h"

enum { MAX_THREADS = 64, GAP = 3, UNTOUCHED = 0xff };

static size_t whole_pages(size_t bytes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    return QT_DIV_UP(bytes, page) * page;
}

void *guarded_new(size_t bytes) {
    const size_t guard = whole_pages(1), usable = whole_pages(bytes);
    uint8_t *base = mmap(NULL, usable + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(base != MAP_FAILED);
    assert_int_equal(mprotect(base + guard, usable, PROT_READ | PROT_WRITE), 0);
    return base + guard + usable - bytes;
}

void guarded_free(void *memory, size_t bytes) {
    const size_t guard = whole_pages(1), usable = whole_pages(bytes);
    assert_int_equal(munmap((uint8_t *)memory + bytes - usable - guard, usable + 2 * guard), 0);
}

struct member {
    const struct qt_variant *variant;
    const struct qt_problem *problem;
    struct qt_workspace *workspace;
    int ith, nth;
    pthread_t thread;
};

static void *run_member(void *argument) {
    const struct member *m = argument;
    qt_run(m->variant, m->problem, m->workspace, m->ith, m->nth);
    return NULL;
}

void run_on_threads(const struct qt_variant *variant, const struct qt_problem *problem,
                    struct qt_workspace *workspace, int threads) {
    struct member members[MAX_THREADS];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 20);
    assert_in_range(threads, 1, MAX_THREADS);
    assert_true(qt_workspace_reserve(workspace, variant, problem->format, problem->k, threads));
    for (int ith = threads - 1; ith >= 0; ith--) {
        struct member *m = &members[ith];
        *m = (struct member){variant, problem, workspace, ith, threads, 0};
        if (ith > 0)
            assert_int_equal(pthread_create(&m->thread, &small_stack, run_member, m), 0);
        else
            run_member(m);
    }
    for (int ith = 1; ith < threads; ith++)
        pthread_join(members[ith].thread, NULL);
    pthread_attr_destroy(&small_stack);
}

static size_t x_bytes(const struct trial *t) {
    return (t->n * t->x_stride - GAP) * sizeof(float);
}

static size_t y_bytes(const struct trial *t) {
    return (t->n * t->y_stride - GAP) * sizeof(float);
}

static size_t weight_bytes(const struct trial *t, enum qt_layout layout) {
    return qt_matrix_bytes(t->format, layout, t->m, t->k);
}

struct trial trial_new(enum qt_format_id format, int64_t m, int64_t n, int64_t k) {
    struct trial t = {format, m, n, k, k + GAP, m + GAP, .row_stride = qt_row_bytes(format, k)};
    uint64_t seed = ((format * 1000 + m) * 1000 + n) * 100000 + k;
    t.weights[QT_NATIVE] = guarded_new(weight_bytes(&t, QT_NATIVE));
    t.x = guarded_new(x_bytes(&t));
    t.y = guarded_new(y_bytes(&t));
    t.expected = calloc(m * n, sizeof *t.expected);
    assert_non_null(t.expected);
    qt_random_weights(format, &seed, t.weights[QT_NATIVE], m * k);
    memset(t.x, UNTOUCHED, x_bytes(&t)); // NaNs, which spoil any result that reads a gap
    for (int64_t column = 0; column < n; column++)
        qt_random_activations(&seed, t.x + column * t.x_stride, k);
    return t;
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
        t->expected[i] = qt_reference(t->format, t->weights[QT_NATIVE] + i % t->m * t->row_stride,
                                      t->x + i / t->m * t->x_stride, t->k);
}

static const void *weights_in(struct trial *t, enum qt_layout layout) {
    if (!t->weights[layout]) {
        t->weights[layout] = guarded_new(weight_bytes(t, layout));
        for (int share = 0; share < 3; share++)
            qt_pack(t->format, layout, t->weights[QT_NATIVE], t->row_stride, t->m, t->k,
                    t->weights[layout], share, 3);
    }
    return t->weights[layout];
}

static bool is_as_expected(float got, struct qt_expected expected) {
    return isfinite(expected.value) ? fabs(got - expected.value) <= expected.tolerance
                                    : !isfinite(got);
}

void trial_run(struct trial *t, const struct qt_variant *variant, int64_t rows, int threads) {
    static struct qt_workspace *workspace; // kept, so that every run finds it dirty
    if (!workspace)
        workspace = qt_workspace_new();
    const struct qt_product product = {
        weights_in(t, variant->layout), t->n, t->x, t->y, t->x_stride, t->y_stride, NULL, NULL};
    const struct qt_problem problem = {t->format, rows, t->k, t->row_stride, &product, 1, 0};
    memset(t->y, UNTOUCHED, y_bytes(t));
    run_on_threads(variant, &problem, workspace, threads);

    for (int64_t column = 0; column < t->n; column++) {
        const float *y = t->y + column * t->y_stride;
        const struct qt_expected *expected = t->expected + column * t->m;
        for (int64_t row = 0; row < rows; row++)
            if (!is_as_expected(y[row], expected[row]))
                fail_msg("%s on %s, %d x %d by %d, %d threads: row %d of column %d is %.9g, not "
                         "%.9g within %.3g",
                         variant->name, qt_formats[t->format].name, (int)rows, (int)t->k, (int)t->n,
                         threads, (int)row, (int)column, y[row], expected[row].value,
                         expected[row].tolerance);
        for (int64_t row = rows; row < (column + 1 < t->n ? t->y_stride : t->m); row++)
            if (qt_load32(y + row) != UNTOUCHED * 0x01010101u)
                fail_msg("%s wrote past row %d", variant->name, (int)rows);
    }
}

void trial_run_twice(struct trial *t, const struct qt_variant *variant, int threads) {
    void *alone = test_malloc(y_bytes(t));
    trial_run(t, variant, t->m, 1);
    memcpy(alone, t->y, y_bytes(t));
    trial_run(t, variant, t->m, threads);
    if (memcmp(alone, t->y, y_bytes(t)) != 0)
        fail_msg("%s on %s gives other bits on %d threads", variant->name,
                 qt_formats[t->format].name, threads);
    test_free(alone);
}
