// Holds every variant of attention to the float64 reference.
//
//     test_attention [VARIANTS [TESTS]]      shell patterns, such as '*/avx2/*' and 'every*'
#include <fnmatch.h>
#include <math.h>
#include <string.h>

#include "kernels/block.h"
#include "kernels/bytes.h"
#include "tests/attention/scene.h"
#include "variants/random/random.h"

#define F16 .k_type = QT_CACHE_F16, .v_type = QT_CACHE_F16
#define Q8_0 .k_type = QT_CACHE_Q8_0, .v_type = QT_CACHE_Q8_0
#define EACH_TYPE(type) for (enum qt_cache_type type = 0; (type) < QT_CACHE_TYPE_COUNT; (type)++)

static void check(struct scene_plan plan, int threads) {
    struct scene scene = scene_new(plan);
    scene_check(&scene, threads);
}

// Checks a plan with a float and a quantized cache, for one token and for several.
static void check_feature(struct scene_plan plan) {
    for (int i = 0; i < 4; i++) {
        plan.k_type = plan.v_type = i % 2 ? QT_CACHE_Q8_0 : QT_CACHE_F16;
        plan.n = i / 2 ? 5 : 1;
        plan.is_spaced = i == 1 || i == 2;
        check(plan, 2 + i % 2);
    }
}

static void every_pair_of_types_is_right(void **state) {
    (void)state;
    EACH_TYPE(k) {
        EACH_TYPE(v) {
            check((struct scene_plan){k, v, .k_size = 64, .heads = 2, .n = 1, .columns = 19}, 1);
        }
    }
}

// Each height of a panel is a kernel of its own.
static void every_count_of_rows_is_right(void **state) {
    (void)state;
    static const int counts[] = {1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 17, 24, 33, 49};
    EACH_TYPE(type) {
        for (size_t i = 0; i < QT_COUNT(counts); i++)
            check((struct scene_plan){type, type, .k_size = counts[i] < 8 ? 96 : 32,
                                      .heads = counts[i], .columns = 11},
                  1);
    }
}

static void every_count_of_cells_is_right(void **state) {
    (void)state;
    for (int columns = 1; columns <= 130; columns += columns < 18 || columns % 64 > 61 ? 1 : 5) {
        check((struct scene_plan){F16, .k_size = 8, .columns = columns}, 1);
        check((struct scene_plan){Q8_0, .columns = columns, .mask = MASK_NONE}, 1);
    }
}

static void every_head_size_is_right(void **state) {
    (void)state;
    static const int sizes[][2] = {{8, 8},     {40, 40},   {64, 64},   {72, 72},    {80, 80},
                                   {96, 96},   {112, 112}, {128, 128}, {256, 256},  {512, 512},
                                   {192, 128}, {320, 256}, {576, 512}, {1024, 1024}};
    for (size_t i = 0; i < QT_COUNT(sizes); i++) {
        const int k = sizes[i][0], v = sizes[i][1];
        for (enum qt_cache_type type = 0; type <= QT_CACHE_Q8_0; type++)
            if (k % qt_cache_formats[type].block == 0)
                check((struct scene_plan){type, type, k, v, .heads = k > 128 ? 1 : 2, .n = 2,
                                          .columns = 5, .v_is_in_k = k > 256 && k != v},
                      1);
    }
}

static void any_mask_is_honoured(void **state) {
    (void)state;
    for (enum mask_kind mask = MASK_CAUSAL; mask <= MASK_BIASED; mask++)
        check_feature((struct scene_plan){.heads = 2, .columns = 135, .mask = mask});
}

static void masks_are_broadcast_over_heads_and_streams(void **state) {
    (void)state;
    check_feature((struct scene_plan){.heads = 4,
                                      .streams = 3,
                                      .mask_heads = 2,
                                      .mask_streams = 2,
                                      .columns = 20,
                                      .mask = MASK_SCATTERED});
}

static void heads_and_streams_share_the_cache(void **state) {
    (void)state;
    check_feature((struct scene_plan){.heads = 6, .k_heads = 3, .columns = 18});
    check_feature((struct scene_plan){.heads = 12, .k_heads = 2, .v_heads = 3, .columns = 6});
    check_feature((struct scene_plan){.heads = 2, .streams = 4, .cache_streams = 2, .columns = 6});
}

static void kv_rows_pick_the_cells(void **state) {
    (void)state;
    struct scene_plan plan = {.streams = 2, .cache_streams = 1, .mask_streams = 2, .cells = 90};
    static const enum mask_kind masks[] = {MASK_NONE, MASK_BIASED};
    for (size_t i = 0; i < QT_COUNT(masks); i++) {
        plan.mask = masks[i];
        plan.columns = i ? 256 : 70;
        check_feature(plan);
    }
}

static void sinks_softcap_and_alibi_apply(void **state) {
    (void)state;
    check_feature((struct scene_plan){.heads = 3, .columns = 9, .has_sinks = true});
    check_feature((struct scene_plan){.columns = 70, .scale = 2, .softcap = 5});
    check_feature((struct scene_plan){.columns = 9, .scale = 1e-3f, .softcap = 50});
    check_feature((struct scene_plan){
        .heads = 6, .k_heads = 2, .columns = 21, .max_bias = 8, .mask = MASK_BIASED});
    check_feature((struct scene_plan){.heads = 3,
                                      .columns = 270,
                                      .mask = MASK_BIASED,
                                      .has_sinks = true,
                                      .max_bias = 4,
                                      .softcap = 3});
}

// The reference's tolerance is 0 for such rows. Here the first tokens come before the first cell.
static void a_row_that_sees_nothing_gives_zeros(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        struct scene scene =
            scene_new((struct scene_plan){F16, .n = 40, .columns = 3, .has_sinks = i});
        scene_expect(&scene);
        assert_true(scene.expected[0].value == 0 && scene.expected[0].tolerance == 0);
        scene_check(&scene, 2);

        scene = scene_new((struct scene_plan){Q8_0, .n = 2, .columns = 600, .has_sinks = i});
        uint16_t *mask = (uint16_t *)scene.problem.mask.data;
        for (int column = 0; column < 2 * 600; column++)
            mask[column] = QT_MASKED;
        scene_check(&scene, 3);
    }
    struct scene empty = scene_new((struct scene_plan){F16, .n = 3});
    empty.problem.columns = 0;
    scene_check(&empty, 2);
}

// The logits are exact here, so the result must be the value of the largest, or their mean.
static void huge_logits_stay_finite(void **state) {
    (void)state;
    enum { COLUMNS = 300, SIZE = 8 };
    for (int winner = -1; winner < COLUMNS; winner += 100) {
        struct scene s =
            scene_new((struct scene_plan){QT_CACHE_F32, QT_CACHE_F32, SIZE, .n = 2,
                                          .columns = COLUMNS, .mask = MASK_NONE, .scale = 1});
        float *q = (float *)s.problem.q, *k = (float *)s.problem.k.data;
        const float *v = s.problem.v.data;
        for (int i = 0; i < 2 * SIZE; i++)
            q[i] = i % SIZE ? 0 : 100;
        for (size_t cell = 0; cell < COLUMNS; cell++)
            k[cell * SIZE] = (int)cell == winner ? 100 : -100;
        scene_expect(&s);
        for (size_t i = 0; i < s.outputs; i++)
            s.expected[i] = winner < 0
                                ? (struct qt_expected){s.expected[i].value, 1e-6}
                                : (struct qt_expected){v[(size_t)winner * SIZE + i % SIZE], 0};
        scene_check(&s, 2);
    }
    check_feature((struct scene_plan){.columns = 70, .scale = 1000});
}

// A quantized value is rounded once, as by ggml's dequantizer. Few and many rows take other
// kernels.
static void one_hot_masks_read_every_value_back(void **state) {
    (void)state;
    EACH_TYPE(type) {
        for (int heads = 1; heads <= 4; heads += 3) {
            struct scene s =
                scene_new((struct scene_plan){QT_CACHE_F16, type, .v_size = 96, .heads = heads,
                                              .n = 9, .columns = 9, .mask = MASK_ONE_HOT});
            scene_expect(&s);
            for (size_t i = 0; i < s.outputs; i++)
                s.expected[i] = (struct qt_expected){(float)s.expected[i].value, 0};
            scene_check(&s, 1);
        }
    }
}

// Each head picks one value of the keys, so the bound leaves no room for a rounded key or scale.
static void one_hot_queries_read_every_key_back(void **state) {
    (void)state;
    enum { SIZE = 64 };
    EACH_TYPE(type) {
        struct scene s = scene_new((struct scene_plan){type, QT_CACHE_F32, SIZE, 8, .heads = SIZE,
                                                       .columns = 3, .scale = 1});
        for (int i = 0; i < SIZE * SIZE; i++)
            ((float *)s.problem.q)[i] = i / SIZE == i % SIZE ? 1.2345678f : 0;
        scene_check(&s, 1);
    }
}

// The largest integers of both signs, which would saturate a sum of 16 bits.
static void extreme_codes_do_not_saturate(void **state) {
    (void)state;
    static const uint8_t codes[] = {0x80, 0x7f, 0xff, 0x00};
    for (enum qt_cache_type type = QT_CACHE_Q8_0; type < QT_CACHE_TYPE_COUNT; type++) {
        struct scene s = scene_new((struct scene_plan){type, QT_CACHE_F32, .heads = 3,
                                                       .columns = QT_COUNT(codes), .scale = 0.02f});
        const size_t skipped = qt_cache_has_min(type) ? 4 : 2, bytes = s.problem.k.cell_stride;
        for (size_t cell = 0; cell < QT_COUNT(codes); cell++)
            memset((uint8_t *)s.problem.k.data + cell * bytes + skipped, codes[cell],
                   bytes - skipped);
        for (int i = 0; i < 3 * QT_CACHE_BLOCK; i++)
            ((float *)s.problem.q)[i] = (float)(i / QT_CACHE_BLOCK - 1); // NOLINT: -1, 0 and 1
        scene_check(&s, 1);
    }
}

static void every_half_is_read_exactly(void **state) {
    (void)state;
    enum { SIZE = 1024, COLUMNS = 62 };
    struct scene s = scene_new((struct scene_plan){F16, .k_size = 8, .v_size = SIZE, .n = COLUMNS,
                                                   .columns = COLUMNS, .mask = MASK_ONE_HOT});
    uint16_t *v = (uint16_t *)s.problem.v.data;
    for (int i = 0; i < SIZE * COLUMNS; i++)
        v[i] = (uint16_t)(i % 2 << 15 | i / 2);
    scene_expect(&s);
    for (size_t i = 0; i < s.outputs; i++)
        s.expected[i] = (struct qt_expected){qt_half_to_float(v[i]), 0};
    scene_check(&s, 1);
}

// A fault of the model must stay visible, and must not spread to other heads.
static void a_nan_in_a_query_reaches_only_its_row(void **state) {
    (void)state;
    EACH_TYPE(type) {
        struct scene s = scene_new((struct scene_plan){type, type, .heads = 2, .columns = 5});
        ((float *)s.problem.q)[7] = NAN;
        const struct qt_attention_variant *variant;
        for (int next = 0; (variant = next_variant(&s.problem, &next));) {
            scene_run(&s, variant, 1);
            for (size_t i = 0; i < s.outputs; i++)
                assert_int_equal(!!isnan(s.problem.output[i]), i < s.outputs / 2);
        }
        scene_free(&s);
    }
}

// Every third token sees the cell. Only its rows of the middle KV head may notice the infinity.
static void an_overflow_stays_with_the_rows_that_see_it(void **state) {
    (void)state;
    for (int i = 0; i < 4; i++) {
        const enum qt_cache_type type = i % 2 ? QT_CACHE_Q8_0 : QT_CACHE_F16;
        struct scene s =
            scene_new((struct scene_plan){type, type, .heads = 3, .k_heads = 3, .n = i / 2 ? 35 : 3,
                                          .columns = i / 2 ? 20 : 260, .mask = MASK_SLOTS});
        const struct qt_attention_cache *v = &s.problem.v;
        qt_store32((uint8_t *)v->data + 6 * v->cell_stride + v->head_stride, 0x7c00);
        scene_expect(&s);
        const float *output = s.problem.output;
        uint32_t *bits = test_calloc(s.outputs, sizeof *bits);
        const struct qt_attention_variant *variant;
        for (int next = 0; (variant = next_variant(&s.problem, &next));) {
            scene_run(&s, variant, 1);
            memcpy(bits, output, s.outputs * sizeof *bits);
            scene_run(&s, variant, 3);
            for (size_t at = 0; at < s.outputs; at++) {
                if (at / v->size % 9 == 4) {
                    assert_true(at % v->size || !isfinite(output[at]));
                    continue;
                }
                assert_true(fabs(output[at] - s.expected[at].value) <= s.expected[at].tolerance);
                assert_int_equal(qt_load32(output + at), bits[at]);
            }
        }
        test_free(bits);
        scene_free(&s);
    }
}

// The columns are split in the first two, and the tokens are cut by the thread count in the others.
static void threads_change_no_bit(void **state) {
    (void)state;
    check((struct scene_plan){F16, .k_size = 8, .heads = 2, .k_heads = 2, .columns = 4200}, 17);
    check((struct scene_plan){Q8_0, .heads = 2, .n = 2, .columns = 1100, .mask = MASK_SLOTS}, 5);
    check((struct scene_plan){F16, .k_size = 8, .heads = 2, .n = 130, .columns = 150,
                              .mask = MASK_WINDOW},
          7);
    check((struct scene_plan){Q8_0, .v_size = 32, .n = 200, .columns = 24, .mask = MASK_BIASED}, 3);
}

static void many_heads_are_right(void **state) {
    (void)state;
    check((struct scene_plan){F16, .k_size = 128, .heads = 40, .k_heads = 40, .columns = 35}, 3);
    check((struct scene_plan){F16, .k_size = 8, .heads = 200, .n = 2, .columns = 7}, 2);
}

static void random_problems_are_right(void **state) {
    (void)state;
    uint64_t seed = 12;
#define BELOW(limit) ((int)(qt_random(&seed) % (limit)))
    for (int i = 0; i < 24; i++) {
        struct scene_plan plan = {0};
        plan.k_type = BELOW(QT_CACHE_TYPE_COUNT);
        plan.v_type = BELOW(QT_CACHE_TYPE_COUNT);
        plan.k_size = qt_is_quantized(plan.k_type) ? 32 + 32 * BELOW(2) : 8 + 8 * BELOW(6);
        plan.v_size = qt_is_quantized(plan.v_type) ? 32 + 32 * BELOW(2) : 8 + 8 * BELOW(6);
        plan.k_heads = 1 + BELOW(2);
        plan.heads = plan.k_heads * (1 + BELOW(3));
        plan.mask_streams = plan.streams = 1 + BELOW(2);
        plan.n = 1 + BELOW(12);
        plan.columns = 1 + BELOW(1 + 2000 / (plan.n * plan.heads * plan.streams));
        plan.cells = BELOW(3) ? 0 : 1 + BELOW(100);
        plan.mask = BELOW(MASK_ONE_HOT);
        plan.has_sinks = !BELOW(4);
        plan.is_spaced = !BELOW(3);
        plan.softcap = BELOW(4) ? 0 : 2;
        check(plan, 2 + BELOW(3));
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_of_types_is_right),
        cmocka_unit_test(every_count_of_rows_is_right),
        cmocka_unit_test(every_count_of_cells_is_right),
        cmocka_unit_test(every_head_size_is_right),
        cmocka_unit_test(any_mask_is_honoured),
        cmocka_unit_test(masks_are_broadcast_over_heads_and_streams),
        cmocka_unit_test(heads_and_streams_share_the_cache),
        cmocka_unit_test(kv_rows_pick_the_cells),
        cmocka_unit_test(sinks_softcap_and_alibi_apply),
        cmocka_unit_test(a_row_that_sees_nothing_gives_zeros),
        cmocka_unit_test(huge_logits_stay_finite),
        cmocka_unit_test(one_hot_masks_read_every_value_back),
        cmocka_unit_test(one_hot_queries_read_every_key_back),
        cmocka_unit_test(extreme_codes_do_not_saturate),
        cmocka_unit_test(every_half_is_read_exactly),
        cmocka_unit_test(a_nan_in_a_query_reaches_only_its_row),
        cmocka_unit_test(an_overflow_stays_with_the_rows_that_see_it),
        cmocka_unit_test(threads_change_no_bit),
        cmocka_unit_test(many_heads_are_right),
        cmocka_unit_test(random_problems_are_right),
    };
    variant_pattern = argc > 1 ? argv[1] : "*";
    const char *test_pattern = argc > 2 ? argv[2] : "*";
    int variant_count = 0, test_count = 0;
    const struct qt_candidate *c;
    for (int i = 0; (c = qt_attention_operation.candidate_at(i)); i++)
        if (!c->is_handoff && fnmatch(variant_pattern, c->name, FNM_EXTMATCH) == 0)
            print_message("%d: %s\n", ++variant_count, c->name);
    for (size_t i = 0; i < QT_COUNT(tests); i++)
        test_count += fnmatch(test_pattern, tests[i].name, 0) == 0;
    if (!variant_count || !test_count) {
        print_error("The patterns select nothing.\n");
        return 1;
    }
    cmocka_set_test_filter(test_pattern);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
