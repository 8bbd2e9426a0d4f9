// What attention promises besides its numbers: clear refusals, defaults, and bounded scratch.
#include <math.h>
#include <string.h>

#include "tests/attention/scene.h"
#include "variants/attention/block.h"
#include "variants/attention/division.h"
#include "variants/attention/operands.h"
#include "variants/threads/team.h"

static struct qt_shape shape_of(int heads, int kv_heads, int64_t depth) {
    return qt_attention_shape(qt_attention_format(QT_CACHE_F16, QT_CACHE_Q8_0), 128, 128, heads,
                              kv_heads, depth);
}

static struct qt_attention_problem problem_of(int heads, int kv_heads, int64_t depth, int64_t n) {
    const struct qt_shape shape = shape_of(heads, kv_heads, depth);
    return qt_attention_layout(&shape, n);
}

static void assert_names(const char *flaw, const char *words) {
    if (!flaw || !strstr(flaw, words))
        fail_msg("the flaw is '%s', without '%s'", flaw ? flaw : "none", words);
}

#define ASSERT_FLAW(change, words)                                                                 \
    do {                                                                                           \
        struct qt_attention_problem p = problem_of(12, 2, 100, 1);                                 \
        assert_null(qt_attention_flaw(&p));                                                        \
        (change);                                                                                  \
        assert_names(qt_attention_flaw(&p), words);                                                \
    } while (0)

static void a_flaw_is_named(void **state) {
    (void)state;
    ASSERT_FLAW(p.n = -1, "tokens");
    ASSERT_FLAW(p.heads = 0, "heads");
    ASSERT_FLAW(p.streams = 0, "streams");
    ASSERT_FLAW(p.k.streams = 2, "streams");
    ASSERT_FLAW(p.cells = 1LL << 31, "cells");
    ASSERT_FLAW(p.columns = 101, "more columns");
    ASSERT_FLAW(p.k.size = 100, "multiple of 8");
    ASSERT_FLAW(p.k.size = 1032, "up to 1024");
    ASSERT_FLAW(p.v.size = 80, "multiple of 32");
    ASSERT_FLAW(p.v.heads = 5, "KV heads");
    ASSERT_FLAW(p.k.heads = 0, "KV heads");
    ASSERT_FLAW(p.k.type = QT_CACHE_TYPE_COUNT, "type");
    ASSERT_FLAW(p.scale = NAN, "finite");
    ASSERT_FLAW(p.mask = (struct qt_attention_mask){.data = &p}, "mask");
}

static void every_case_has_a_default_that_applies(void **state) {
    (void)state;
    const struct qt_operation *op = &qt_attention_operation;
    for (const struct qt_isa *isa = qt_isas; isa->name; isa++) {
        for (int i = 0; i < op->format_count * 10; i++) {
            struct qt_shape shape = shape_of(6, 2, 1000);
            shape.format = i / 10;
            const int n = 1 << i % 10;
            const struct qt_candidate *c =
                op->default_variant(&shape, QT_HOLD_NATIVE, n, isa->allowed, false);
            assert_true(c && qt_applies(c, shape.format, isa->allowed) && qt_is_meant_for(c, n));
            // Portable C is no match for a ggml that is built for the CPU.
            assert_ptr_equal(op->default_variant(&shape, QT_HOLD_NATIVE, n, isa->allowed, true),
                             c->features ? c : NULL);
        }
    }
}

static size_t scratch_bytes(const struct qt_attention_variant *variant, int64_t depth, int64_t n) {
    const struct qt_attention_problem p = problem_of(32, 8, depth, n);
    struct qt_workspace *workspace = qt_workspace_new();
    assert_true(qt_attention_reserve(workspace, variant, &p, 2));
    const size_t bytes = 2 * workspace->own_bytes + workspace->shared_bytes;
    qt_workspace_free(workspace);
    return bytes;
}

static void scratch_does_not_grow_with_the_depth(void **state) {
    (void)state;
    const struct qt_attention_problem p = problem_of(1, 1, 1, 1);
    const struct qt_attention_variant *variant;
    for (int next = 0; (variant = next_variant(&p, &next));) {
        for (int n = 1; n <= 1 << 16; n *= 4) {
            assert_int_equal(scratch_bytes(variant, 1, n), scratch_bytes(variant, 1 << 30, n));
            assert_in_range(scratch_bytes(variant, 1, n), 1, 6 << 20);
        }
    }
}

static void two_kv_heads_feed_64_threads(void **state) {
    (void)state;
    const struct qt_attention_problem p = problem_of(12, 2, 8192, 1);
    const struct qt_attention_variant *variant;
    for (int next = 0; (variant = next_variant(&p, &next));) {
        struct qt_attention_kernel kernel;
        qt_attention_look_up(variant, qt_attention_shape_of(&p).format, &kernel);
        assert_true(qt_divide(variant, &kernel, &p, 64).pieces >= 64);
    }
}

static void only_a_deep_cache_is_sampled(void **state) {
    (void)state;
    static const struct {
        int depth, elements, threads, sampled;
    } cases[] = {{500, 1, 2, 500},
                 {131072, 1, 2, 1024},
                 {131072, 1, 64, 4096},
                 {131072, 1 << 24, 2, 8192},
                 {5000, 1 << 24, 2, 5000}};
    for (size_t i = 0; i < QT_COUNT(cases); i++) {
        const struct qt_shape whole = shape_of(32, 8, cases[i].depth);
        const struct qt_shape wanted = shape_of(32, 8, cases[i].sampled);
        const struct qt_shape part =
            qt_attention_operation.sample(&whole, 1, cases[i].elements, cases[i].threads);
        assert_int_equal(qt_compare_shapes(&part, &wanted), 0);
    }
}

// Two cells with logits of 0 and ln 3, whose weights are 1/4 and 3/4.
static void the_reference_is_right_and_its_bound_is_tight(void **state) {
    (void)state;
    struct scene s = scene_new(
        (struct scene_plan){QT_CACHE_F32, QT_CACHE_F32, 8, .columns = 2, .scale = logf(3)});
    float *q = (float *)s.problem.q, *k = (float *)s.problem.k.data, *v = (float *)s.problem.v.data;
    for (int i = 0; i < 8; i++) {
        q[i] = k[8 + i] = i == 0 ? 1 : 0;
        k[i] = 0;
        v[i] = 4;
        v[8 + i] = 8;
    }
    const struct qt_expected expected = qt_attention_expected(&s.problem, 5);
    assert_true(fabs(expected.value - 7) < 1e-6);
    assert_true(expected.tolerance > 7 * 0x1p-24 && expected.tolerance < 7 * 0x1p-17);
    scene_free(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flaw_is_named),
        cmocka_unit_test(every_case_has_a_default_that_applies),
        cmocka_unit_test(scratch_does_not_grow_with_the_depth),
        cmocka_unit_test(two_kv_heads_feed_64_threads),
        cmocka_unit_test(only_a_deep_cache_is_sampled),
        cmocka_unit_test(the_reference_is_right_and_its_bound_is_tight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
