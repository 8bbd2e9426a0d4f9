// The loops around the kernels: experts, rounds, shared activations, scratch and sharing out work.
//
// usage: test_driver [VARIANTS [FORMATS [TESTS]]]   shell patterns; see selection.h
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "tests/kernels/routing.h"
#include "tests/kernels/selection.h"
#include "tests/support/unit.h"
#include "variants/matmul/driver.h"

// These loops know nothing of formats, so one for each variant is enough.
struct subject {
    struct qt_matmul_variant variant; // a copy, which a test may change
    enum qt_format_id format;
    struct qt_kernel *kernel;
    int block;
    struct qt_workspace *workspace;
};

static bool is_selected(const struct qt_matmul_variant *variant, enum qt_format_id format) {
    const struct qt_matmul_variant *v;
    for (int i = 0; (v = next_variant(format, &i)) && v != variant;)
        continue;
    return v;
}

static void for_each_variant(void (*test)(struct subject *)) {
    for (int i = 0; i < qt_matmul_variant_count(); i++) {
        struct subject s = {*qt_matmul_variant_at(i), .block = 0};
        for (int format = -1; (format = next_format(format)) >= 0;) {
            if (is_selected(qt_matmul_variant_at(i), format) &&
                (!s.block || qt_formats[format].block <= s.block)) {
                s.format = format;
                s.block = qt_formats[format].block;
            }
        }
        if (!s.block)
            continue;
        s.kernel = &s.variant.kernels[s.format];
        s.workspace = qt_workspace_new();
        test(&s);
        qt_workspace_free(s.workspace);
    }
}

#define TEST_EACH_VARIANT(name)                                                                    \
    static void name##_on(struct subject *s);                                                      \
    static void name(void **state) {                                                               \
        (void)state;                                                                               \
        for_each_variant(name##_on);                                                               \
    }                                                                                              \
    static void name##_on(struct subject *s)

static struct trial expected_trial(const struct subject *s, int m, int n, int k) {
    struct trial t = trial_new(s->format, m, n, k);
    trial_expect(&t);
    return t;
}

static void run(struct subject *s, struct trial *t, const struct routing *routing, int m,
                int threads, uint64_t tag) {
    run_routed(t, routing, (struct routed_run){&s->variant, s->workspace, m, threads, .tag = tag});
}

// Few tokens, so that experts and neighbouring columns often have the same one.
static struct routing draw_routing(uint64_t *seed, int tokens, int width) {
    struct routing routing = {.products = 1 + (int)(qt_random(seed) % 4)};
    for (int p = 0, at = 0; p < routing.products; p++) {
        const int sizes[] = {0, 1, 1, 1, 2, 3, width + 1};
        routing.n[p] = sizes[qt_random(seed) % QT_COUNT(sizes)];
        for (int c = 0; c < routing.n[p]; c++)
            routing.columns[at++] = (int)(qt_random(seed) % tokens);
    }
    return routing;
}

// Each routing runs twice under one tag, as for gate and up, but cut differently by another m.
TEST_EACH_VARIANT(experts_gather_and_scatter_their_columns) {
    struct trial t = expected_trial(s, 3 * EXPERT_ROWS, 3, s->block);
    uint64_t seed = 1;
    for (int turn = 0; turn < 14; turn++) {
        const struct routing routing = draw_routing(&seed, 2 + turn % 2, s->kernel->columns);
        run(s, &t, &routing, turn % 2 ? 5 : 37, 1 + turn % 7, turn + 1);
        run(s, &t, &routing, turn % 2 ? EXPERT_ROWS : 1, 1 + turn % 7, turn + 1);
    }
    trial_free(&t);
}

// Expert p has p + 1 columns, so tiles are filled to every width, from every place in the sources.
static struct routing staircase_routing(int experts, int tokens) {
    struct routing routing = {.products = experts};
    for (int p = 0, at = 0; p < experts; p++) {
        routing.n[p] = p + 1;
        for (int c = 0; c <= p; c++, at++)
            routing.columns[at] = (3 * at + p) % tokens;
    }
    return routing;
}

TEST_EACH_VARIANT(experts_with_columns_of_their_own_quantize_them_by_the_block) {
    struct trial t = expected_trial(s, 2 * EXPERT_ROWS, 7, s->block);
    const struct routing routing = staircase_routing(5, 7);
    for (int threads = 1; threads <= 5; threads += 2)
        run_routed(
            &t, &routing,
            (struct routed_run){&s->variant, s->workspace, 33, threads, .hides_sources = true});
    trial_free(&t);
}

// Each kernel says where its columns lie, and that differs from format to format.
static void columns_are_copied_whole_from_tile_to_tile(void **state) {
    (void)state;
    enum { TOKENS = 10 };
    const struct routing routing = staircase_routing(TOKENS - 1, TOKENS);
    struct qt_workspace *workspace = qt_workspace_new();
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = trial_new(format, 1, TOKENS, QT_SUPERBLOCK + qt_formats[format].block);
        trial_expect(&t);
        const struct qt_matmul_variant *v;
        for (int i = 0; (v = next_variant(format, &i));)
            if (v->kernels[format].bundles.columns)
                run_routed(&t, &routing, (struct routed_run){v, workspace, 1, .threads = 1});
        trial_free(&t);
    }
    qt_workspace_free(workspace);
}

TEST_EACH_VARIANT(a_column_that_one_product_repeats_stays_where_the_next_run_looks) {
    const int m = 8 * s->kernel->rows; // enough that the columns are not cut
    struct trial t = expected_trial(s, m, 2, s->block);
    const struct routing routing = {1, {3}, {0, 0, 1}};
    run(s, &t, &routing, 1, 2, 7);
    run(s, &t, &routing, m, 2, 7);
    trial_free(&t);
}

TEST_EACH_VARIANT(hundreds_of_experts) {
    struct trial t = expected_trial(s, 2 * EXPERT_ROWS, 3, s->block);
    struct routing routing = {.products = MAX_PRODUCTS};
    for (int p = 0; p < routing.products; p++) {
        routing.n[p] = p % 10 != 0;
        routing.columns[p] = p / 5 % 3;
    }
    run(s, &t, &routing, 3, 3, 1);
    run(s, &t, &routing, 3, 3, 1);
    trial_free(&t);
}

TEST_EACH_VARIANT(more_columns_than_a_round_holds) {
    struct trial t = expected_trial(s, 3, 1100, s->block);
    assert_true(qt_matmul_scratch_of(&s->variant, s->format, t.k).tiles * s->kernel->columns < t.n);
    trial_run_twice(&t, &s->variant, 3);
    trial_free(&t);
}

static struct qt_kernel real; // the kernel behind a test's own functions

enum { HUGE_SUPERBLOCK = 4 << 20 };

static void quantize_far_apart(const struct qt_format *f, const float *const *x, int columns,
                               int depth, void *out) {
    for (int start = 0; start < depth; start += QT_SUPERBLOCK) {
        const float *superblock[QT_MAX_COLUMNS];
        for (int c = 0; c < columns; c++)
            superblock[c] = x[c] + start;
        real.quantize(f, superblock, columns, QT_MIN(depth - start, QT_SUPERBLOCK),
                      (uint8_t *)out + start / QT_SUPERBLOCK * HUGE_SUPERBLOCK);
    }
}

// Rounds are short for a very large k. Superblocks that claim as many bytes have the same effect,
// as long as no job spans two.
TEST_EACH_VARIANT(short_rounds_of_several_panels_and_stacks) {
    s->variant.depth = QT_MIN(s->variant.depth, QT_SUPERBLOCK);
    real = *s->kernel;
    s->kernel->quantize = quantize_far_apart;
    s->kernel->activation_bytes = HUGE_SUPERBLOCK;
    const int n = 3 * s->kernel->columns + 1, m = s->variant.stack * s->kernel->rows + 1;
    struct trial t = expected_trial(s, m, n, (real.unpack ? QT_SUPERBLOCK : 0) + s->block);
    assert_true(qt_matmul_scratch_of(&s->variant, s->format, t.k).tiles * s->kernel->columns < n);
    const struct routing routing = dense_routing(n);
    run(s, &t, &routing, m, 1, 1);
    run(s, &t, &routing, 1, 1, 1); // the scratch holds only the last round
    run(s, &t, &routing, m, 3, 2);
    trial_free(&t);
}

static atomic_int quantized;

static void count_and_quantize(const struct qt_format *f, const float *const *x, int columns,
                               int depth, void *out) {
    quantized += columns;
    real.quantize(f, x, columns, depth, out);
}

// How many columns the run quantized.
static int count(struct subject *s, struct trial *t, const struct routing *routing, int m,
                 int threads, uint64_t tag) {
    if (s->kernel->quantize != count_and_quantize)
        real = *s->kernel;
    s->kernel->quantize = count_and_quantize;
    quantized = 0;
    run(s, t, routing, m, threads, tag);
    return quantized;
}

TEST_EACH_VARIANT(activations_are_quantized_once_for_a_tag_and_no_longer) {
    struct trial t = expected_trial(s, 17, 5, s->block);
    struct trial deeper = expected_trial(s, 1, 5, QT_SUPERBLOCK + s->block);
    assert_true(qt_matmul_reserve(s->workspace, &s->variant, s->format, deeper.k, 3));
    const struct routing none = dense_routing(0);
    for (int n = 1; n <= 5; n += 4) {
        const struct routing dense = dense_routing(n);
        assert_true(count(s, &t, &dense, 17, 2, 1) >= n);
        assert_int_equal(count(s, &t, &dense, 1, 2, 1), 0);
        assert_int_equal(count(s, &t, &dense, 17, 2, 1), 0);
        assert_true(count(s, &t, &dense, 1, 2, 2) >= n);
        assert_true(count(s, &t, &dense, 1, 2, 0) >= n);
        assert_true(count(s, &t, &dense, 1, 2, 0) >= n);
        assert_true(count(s, &t, &dense, 1, 2, 2) >= n);
        count(s, &t, &dense, 1, 3, 2); // a thread more, which has quantized nothing yet
        count(s, &deeper, &dense, 1, 3, 2);

        // A tag speaks only of the last run, even if that had nothing to do.
        assert_int_equal(count(s, &t, &none, 1, 3, 3), 0);
        assert_true(count(s, &deeper, &dense, 1, 3, 2) >= n);
        assert_int_equal(count(s, &t, &dense, 0, 3, 3), 0);
        assert_true(count(s, &deeper, &dense, 1, 3, 2) >= n);

        // Growing moves the scratch.
        assert_true(qt_matmul_reserve(s->workspace, &s->variant, s->format, t.k, 4 + n));
        assert_true(count(s, &deeper, &dense, 1, 3, 2) >= n);
    }
    trial_free(&t);
    trial_free(&deeper);
}

TEST_EACH_VARIANT(the_experts_of_one_token_share_its_quantized_column) {
    struct trial t = expected_trial(s, 2 * EXPERT_ROWS, 1, s->block);
    const struct routing routing = {6, {1, 0, 1, 1, 0, 1}, {0}};
    assert_int_equal(count(s, &t, &routing, 20, 1, 1), 1);
    assert_int_equal(count(s, &t, &routing, 20, 1, 1), 0);
    trial_free(&t);
}

TEST_EACH_VARIANT(a_prompt_s_tokens_are_quantized_once_for_all_experts_of_gate_and_up) {
    if (!s->kernel->bundles.columns)
        return;
    enum { TOKENS = 5, EXPERTS = 200 }; // with more columns than a round holds
    struct trial t = expected_trial(s, 1, TOKENS, s->block);
    struct routing routing = {.products = EXPERTS};
    for (int p = 0; p < EXPERTS; p++)
        routing.n[p] = 3;
    for (int at = 0; at < 3 * EXPERTS; at++)
        routing.columns[at] = at % TOKENS;
    assert_int_equal(count(s, &t, &routing, 1, 3, 1), TOKENS);
    assert_int_equal(count(s, &t, &routing, 1, 3, 1), 0);
    trial_free(&t);
}

static bool claim_the_same_activations(const struct qt_kernel *a, const struct qt_kernel *b) {
    return a->quantize == b->quantize && a->columns == b->columns &&
           a->activation_key == b->activation_key;
}

// The first pair in the registry that claims the kernel's activations.
static const struct qt_matmul_variant *first_alike(const struct qt_kernel *kernel, int *format) {
    for (int i = 0;; i++) {
        const struct qt_matmul_variant *v = qt_matmul_variant_at(i);
        for (*format = 0; *format < QT_FORMAT_COUNT; ++*format)
            if (qt_matmul_variant_applies(v, *format, ~0u) &&
                claim_the_same_activations(&v->kernels[*format], kernel))
                return v;
    }
}

// Q, K and V often differ in format. The second run is given NaNs, so it must use the first's work.
static void kernels_with_one_key_read_each_other_s_activations(void **state) {
    (void)state;
    enum { N = 3, K = 2 * QT_SUPERBLOCK };
    static float spoilt[2 * N * K];
    memset(spoilt, 0xff, sizeof spoilt);
    struct trial trials[QT_FORMAT_COUNT];
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        struct trial *t = &trials[format];
        *t = trial_new(format, 2, N, K);
        for (int column = 0; column < N; column++)
            qt_random_activations(&(uint64_t){column}, t->x + column * t->x_stride, K);
        trial_expect(t);
    }
    const struct routing routing = dense_routing(N);
    struct qt_workspace *workspace = qt_workspace_new();
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_matmul_variant *v;
        for (int i = 0, other; (v = next_variant(format, &i));) {
            const struct qt_matmul_variant *first = first_alike(&v->kernels[format], &other);
            const uint64_t tag = 1 + format + (uint64_t)i * QT_FORMAT_COUNT;
            assert_true(qt_matmul_reserve(workspace, v, format, K, 1));
            run_routed(&trials[other], &routing,
                       (struct routed_run){first, workspace, 2, 1, .tag = tag});
            run_routed(&trials[format], &routing,
                       (struct routed_run){v, workspace, 2, 1, tag, .x = spoilt});
        }
    }
    qt_workspace_free(workspace);
    for (int format = 0; format < QT_FORMAT_COUNT; format++)
        trial_free(&trials[format]);
}

// m and n have no part in the size. Only one tile of quantized columns grows with k.
static void scratch_is_bounded(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        const struct qt_matmul_variant *v;
        for (int i = 0; (v = next_variant(format, &i));) {
            for (int64_t k = QT_SUPERBLOCK; k <= QT_MAX_DEPTH; k *= 2) {
                const struct qt_matmul_scratch s = qt_matmul_scratch_of(v, format, k);
                assert_in_range(s.tile_bytes, 1, k * v->kernels[format].columns * 8);
                assert_in_range(s.shared_bytes, s.tiles * s.tile_bytes, s.tile_bytes + (13 << 20));
                assert_in_range(s.own_bytes, s.tile_bytes, s.tile_bytes + (2 << 20));
            }
        }
    }
}

static struct {
    atomic_int tiles, tiles_of_the_stalled, threads_at_work;
    atomic_bool gave_up;
} team;
static _Thread_local bool stalled;

static void wait_for_the_others_to_return(void) {
    int naps = 300 * 1000; // minutes: reached only if the others wait for this thread
    while (team.threads_at_work > 1 && naps-- > 0)
        nanosleep(&(struct timespec){0, 1000 * 1000}, NULL);
    team.gave_up = team.threads_at_work > 1;
}

// The first thread to get here stands still.
static void stall_and_multiply(const struct qt_job *job) {
    if (team.tiles++ == 0) {
        wait_for_the_others_to_return();
        stalled = true;
    }
    team.tiles_of_the_stalled += stalled;
    real.multiply(job);
}

static qt_matmul_run_fn *real_run;

static void drive_and_sign_off(const struct qt_matmul_variant *variant,
                               const struct qt_matmul_problem *problem,
                               struct qt_workspace *workspace, int ith, int nth) {
    stalled = false;
    struct qt_matmul_problem as_if_large = *problem;
    as_if_large.parameters = &smallest_portions;
    real_run(variant, &as_if_large, workspace, ith, nth);
    team.threads_at_work--;
}

// With many rows and with few, it is left with at most a third of an even share.
TEST_EACH_VARIANT(the_others_take_over_from_a_stalled_thread) {
    real = *s->kernel;
    s->kernel->multiply = stall_and_multiply;
    real_run = s->variant.run;
    s->variant.run = drive_and_sign_off;
    const int shapes[][2] = {{16 * real.rows, 1}, {1, 16 * real.columns}};
    for (size_t i = 0; i < QT_COUNT(shapes); i++) {
        struct trial t = expected_trial(s, shapes[i][0], shapes[i][1], s->block);
        for (int threads = 2; threads <= 4; threads += 2) {
            team.tiles = team.tiles_of_the_stalled = 0;
            team.threads_at_work = threads;
            trial_run(&t, &s->variant, threads);
            assert_false(team.gave_up);
            assert_in_range(team.tiles_of_the_stalled, 1, team.tiles / (3 * threads));
        }
        trial_free(&t);
    }
}

static void come_late(const struct qt_matmul_variant *variant,
                      const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                      int ith, int nth) {
    if (ith == 1)
        wait_for_the_others_to_return();
    drive_and_sign_off(variant, problem, workspace, ith, nth);
}

TEST_EACH_VARIANT(nobody_waits_for_a_late_thread_to_quantize) {
    real_run = s->variant.run;
    s->variant.run = come_late;
    struct trial t = expected_trial(s, 1, 6 * s->kernel->columns, s->block);
    team.threads_at_work = 3;
    trial_run(&t, &s->variant, 3);
    assert_false(team.gave_up);
    trial_free(&t);
}

// The trial has so few rows that five threads split k, and two do not.
static void neither_streams_nor_a_split_of_k_change_a_bit(void **state) {
    (void)state;
    for (int format = -1; (format = next_format(format)) >= 0;) {
        struct trial t = trial_new(format, 131, 1, 4 * QT_SUPERBLOCK + qt_formats[format].block);
        trial_expect(&t);
        const struct qt_matmul_variant *v;
        for (int i = 0; (v = next_variant(format, &i));) {
            if (v->streams) {
                struct qt_matmul_variant one_stream = *v;
                one_stream.streams = 0;
                float plain[131];
                trial_run(&t, &one_stream, 1);
                memcpy(plain, t.y, sizeof plain);
                trial_run(&t, v, 2);
                assert_memory_equal(plain, t.y, sizeof plain);
            } else if (v->depth && !v->kernels[format].unpack) {
                trial_run_twice(&t, v, 2);
                trial_run_twice(&t, v, 5);
            }
        }
        trial_free(&t);
    }
}

static void few_long_rows_split_k_by_default_where_a_variant_can(void **state) {
    (void)state;
    const struct qt_shape few = qt_matmul_shape(QT_Q4_K, 1024, 4096, 0);
    const struct qt_shape many = qt_matmul_shape(QT_Q4_K, 4096, 4096, 0);
    const uint32_t allowed = qt_cpu_features() & (QT_CPU_AVX2 | QT_CPU_NEON | QT_CPU_SDOT);
    const char *names[] = {
        few.operation->default_variant(&few, QT_HOLD_PACKED, 1, allowed, false)->name,
        few.operation->default_variant(&few, QT_HOLD_PACKED, 2, allowed, false)->name,
        few.operation->default_variant(&many, QT_HOLD_PACKED, 1, allowed, false)->name};
    for (size_t i = 0; i < QT_COUNT(names); i++)
        assert_int_equal(strstr(names[i], "splitk/") != NULL,
                         i == 0 && allowed & (QT_CPU_AVX2 | QT_CPU_SDOT));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(experts_gather_and_scatter_their_columns),
        cmocka_unit_test(experts_with_columns_of_their_own_quantize_them_by_the_block),
        cmocka_unit_test(columns_are_copied_whole_from_tile_to_tile),
        cmocka_unit_test(a_column_that_one_product_repeats_stays_where_the_next_run_looks),
        cmocka_unit_test(hundreds_of_experts),
        cmocka_unit_test(more_columns_than_a_round_holds),
        cmocka_unit_test(short_rounds_of_several_panels_and_stacks),
        cmocka_unit_test(activations_are_quantized_once_for_a_tag_and_no_longer),
        cmocka_unit_test(the_experts_of_one_token_share_its_quantized_column),
        cmocka_unit_test(a_prompt_s_tokens_are_quantized_once_for_all_experts_of_gate_and_up),
        cmocka_unit_test(kernels_with_one_key_read_each_other_s_activations),
        cmocka_unit_test(scratch_is_bounded),
        cmocka_unit_test(the_others_take_over_from_a_stalled_thread),
        cmocka_unit_test(nobody_waits_for_a_late_thread_to_quantize),
        cmocka_unit_test(neither_streams_nor_a_split_of_k_change_a_bit),
        cmocka_unit_test(few_long_rows_split_k_by_default_where_a_variant_can),
    };
    if (!select_from_arguments(argc, argv, tests, QT_COUNT(tests)))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
