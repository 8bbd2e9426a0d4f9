// AMX in a process that is not qtune's alone: detection, the permission, and the host's own tiles.
#include <string.h>

#include "kernels/x86/amx/instructions.h"
#include "kernels/x86/amx/support.h"
#include "tests/amx/child.h"
#include "tests/kernels/harness.h"
#include "variants/matmul/peak.h"
#include "variants/permission/permission.h"

enum { SMALL_STACK = 8192 }; // SIGSTKSZ, before glibc 2.34

static void each_obstacle_is_named_and_leaves_no_feature(void **state) {
    (void)state;
    enum { TILE = 1 << 24, INT8 = 1 << 25, BF16 = 1 << 22, ALL = TILE | INT8 | BF16 };
    enum { VECTORS = 0xe7, CONFIG = VECTORS | 1 << 17, TILES = CONFIG | 1 << 18 };
    static const struct {
        struct qt_amx_report report;
        uint32_t features;
        const char *obstacle;
    } machines[] = {
        {{ALL, TILES, TILES}, QT_CPU_ON_REQUEST, NULL},
        {{TILE | INT8, TILES, TILES}, QT_CPU_AMX_INT8, NULL},
        {{TILE | BF16, TILES, TILES}, QT_CPU_AMX_BF16, NULL},
        {{INT8 | BF16, TILES, TILES}, 0, NULL},
        {{0, VECTORS, VECTORS}, 0, NULL},
        {{ALL, VECTORS, VECTORS}, 0, "XCR0"},
        {{ALL, CONFIG, TILES}, 0, "XCR0"},
        {{ALL, TILES, CONFIG}, 0, "arch_prctl"},
        {{ALL, TILES, 0}, 0, "arch_prctl"},
    };
    const uint32_t avx512 = QT_CPU_AVX512VNNI | QT_CPU_AVX512BF16;
    for (size_t i = 0; i < QT_COUNT(machines); i++) {
        const char *obstacle = qt_amx_obstacle(machines[i].report, avx512);
        assert_int_equal(qt_amx_features(machines[i].report, avx512), machines[i].features);
        assert_int_equal(!obstacle, !machines[i].obstacle);
        assert_true(!obstacle || !machines[i].obstacle || strstr(obstacle, machines[i].obstacle));
    }
    assert_int_equal(qt_amx_features(machines[0].report, QT_CPU_AVX512VNNI), QT_CPU_AMX_INT8);
    assert_int_equal(qt_amx_features(machines[0].report, 0), 0);
    assert_non_null(strstr(qt_amx_obstacle(machines[0].report, 0), "AVX-512"));
}

static volatile sig_atomic_t signals;

static void count_signal(int number) {
    (void)number;
    signals++;
}

static void handle_a_signal_on_a_small_stack(void) {
    void *stack = guarded_new(SMALL_STACK, GUARD_BEFORE);
    const int before = signals;
    assert_int_equal(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SMALL_STACK}, NULL), 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_ONSTACK},
              NULL);
    (void)raise(SIGUSR1);
    assert_int_equal(signals, before + 1);
}

static void look_around(const void *unused) {
    (void)unused;
    assert_non_null(qt_matmul_variant_named("deep/amx/32x32k2048-packed"));
    assert_true(qt_matmul_peak_loop(~0u) > 0);
    assert_null(qt_why_refused());
    assert_int_equal(qt_granted_features(), 0);
    handle_a_signal_on_a_small_stack();
}

static void listing_the_variants_asks_for_nothing(void **state) {
    (void)state;
    assert_int_equal(signal_that_ends(look_around, NULL), 0);
}

static void ask_with_a_small_stack(const void *unused) {
    (void)unused;
    handle_a_signal_on_a_small_stack();
    qt_request_features();
    assert_int_equal(qt_granted_features(), 0);
    assert_non_null(strstr(qt_why_refused(), "signal stack"));
    handle_a_signal_on_a_small_stack();
}

static void a_small_signal_stack_is_a_named_refusal_and_keeps_working(void **state) {
    (void)state;
    assert_int_equal(signal_that_ends(ask_with_a_small_stack, NULL), 0);
}

static void expect_config(const struct qt_tile_config *expected) {
    struct qt_tile_config config;
    tile_store_config(&config);
    assert_memory_equal(&config, expected, sizeof config);
}

// The formats have runs of 32 and of 16.
static void run_all_beside(const void *hosts_config) {
    static const enum qt_format_id formats[] = {QT_Q4_0, QT_Q6_K};
    int runs = 0;
    qt_request_features();
    assert_true(qt_granted_features() & QT_CPU_AMX_INT8);
    tile_load_config(hosts_config);
    for (size_t f = 0; f < QT_COUNT(formats); f++) {
        struct trial t = trial_new(formats[f], 40, 20, QT_SUPERBLOCK);
        trial_expect(&t);
        for (int i = 0; i < qt_matmul_variant_count(); i++) {
            const struct qt_matmul_variant *v = qt_matmul_variant_at(i);
            if (v->candidate.features & QT_CPU_ON_REQUEST && v->candidate.formats[t.format]) {
                trial_run(&t, v, 1 + runs++ % 2);
                expect_config(hosts_config);
            }
        }
        trial_free(&t);
    }
    assert_true(runs > 0);
}

static void a_run_leaves_the_tiles_configured_as_it_found_them(void **state) {
    (void)state;
    static const struct qt_tile_config none,
        of_ggml = {.palette = 1,
                   .row_bytes = {64, 64, 32, 32, 64, 64, 64, 64},
                   .rows = {8, 8, 16, 16, 16, 16, 16, 16}};
    assert_int_equal(signal_that_ends(run_all_beside, &none), 0);
    assert_int_equal(signal_that_ends(run_all_beside, &of_ggml), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_obstacle_is_named_and_leaves_no_feature),
        cmocka_unit_test(listing_the_variants_asks_for_nothing),
        cmocka_unit_test(a_small_signal_stack_is_a_named_refusal_and_keeps_working),
        cmocka_unit_test(a_run_leaves_the_tiles_configured_as_it_found_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
