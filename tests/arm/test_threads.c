// A 64-core server gets the same bits as one core, from every Arm variant.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/unit.h"
#include "variants/reference.h"
#include "variants/workspace.h"

// More tiles of output than threads, ragged both ways.
enum { THREADS = 64, M = 16 * 33 + 5, N = 17, K = 256 };

struct member {
    pthread_t thread;
    const struct qt_variant *variant;
    const struct qt_problem *problem;
    struct qt_workspace *workspace;
    int ith, nth;
};

static void *run_member(void *argument) {
    const struct member *m = argument;
    qt_run(m->variant, m->problem, m->workspace, m->ith, m->nth);
    return NULL;
}

static void run_team(const struct qt_variant *variant, const struct qt_problem *problem, int nth) {
    struct member team[THREADS];
    struct qt_workspace *workspace = qt_workspace_new();
    assert_true(workspace && qt_workspace_reserve(workspace, variant, problem->format, K, nth));
    for (int i = 0; i < nth; i++) {
        team[i] = (struct member){0, variant, problem, workspace, i, nth};
        assert_int_equal(pthread_create(&team[i].thread, NULL, run_member, &team[i]), 0);
    }
    for (int i = 0; i < nth; i++)
        pthread_join(team[i].thread, NULL);
    qt_workspace_free(workspace);
}

static void compare_teams(const struct qt_variant *variant, enum qt_format_id format) {
    static _Alignas(QT_LINE) uint8_t native[M * K * 2], packed[M * K * 2];
    static float x[N * K], alone[N * M], together[N * M];
    const size_t row_bytes = qt_row_bytes(format, K);
    uint64_t seed = format;
    qt_random_weights(format, &seed, native, (int64_t)M * K);
    qt_random_activations(&seed, x, (int64_t)N * K);
    if (variant->layout != QT_NATIVE)
        qt_pack(format, variant->layout, native, row_bytes, M, K, packed, 0, 1);

    struct qt_product product = {.weights = variant->layout == QT_NATIVE ? native : packed,
                                 .n = N,
                                 .x = x,
                                 .y = alone,
                                 .x_stride = K,
                                 .y_stride = M};
    const struct qt_problem problem = {format, M, K, row_bytes, &product, 1, 0};
    run_team(variant, &problem, 1);
    memset(together, 0xff, sizeof together);
    product.y = together;
    run_team(variant, &problem, THREADS);

    struct qt_mismatch mismatch;
    if (!qt_check_product(&problem, &product, native, row_bytes, 32, &mismatch))
        fail_msg("%s is wrong for %s", variant->name, qt_formats[format].name);
    assert_memory_equal(alone, together, sizeof alone);
}

// The threads' code is the same for all formats, so the variants take turns at them.
static void same_bits_on_64_threads(void **state) {
    (void)state;
    int format = 0, compared = 0;
    for (int i = 0; i < qt_variant_count(); i++) {
        const struct qt_variant *variant = qt_variant_at(i);
        if (!variant->features)
            continue;
        do
            format = (format + 1) % QT_FORMAT_COUNT;
        while (!qt_variant_applies(variant, format, ~0u));
        compare_teams(variant, format);
        compared++;
    }
    assert_true(compared > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(same_bits_on_64_threads)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
