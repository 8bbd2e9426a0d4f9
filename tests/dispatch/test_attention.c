// The hook's attention against ggml's own, on a real ggml. Agreeing with ggml shows that a node was
// understood, and QTUNE_CHECK holds each result to the much tighter bound.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"
#include "variants/attention/operands.h"
#include "variants/random/random.h"

#include <math.h>

// Only ggml 1.0 and later have this.
__attribute__((weak, visibility("default"))) tensor *
ggml_flash_attn_ext_rows(context *, tensor *q, tensor *k, tensor *v, tensor *mask, tensor *rows,
                         float scale, float max_bias, float softcap);

enum { HEADS = 6, CELLS = 96, COLUMNS = 40, PADDED_TOKENS = 64, HALF_MINUS_ONE = 0xbc00 };

struct setup {
    enum qt_cache_type k_type, v_type;
    int k_size, v_size; // a v_size of 0: V is a view of K's first 32 values
    int n, streams, kv_heads;
    int mask_heads; // 0: no mask
    bool sinks, kv_rows;
    float max_bias, softcap;
};

static const struct setup plain = {QT_CACHE_F16, QT_CACHE_F16, 64, 64, 3, 1, 2, .mask_heads = 1};

static tensor *placed(struct rig *rig, int type, int64_t a, int64_t b, int64_t c, int64_t d) {
    return rig_place(&rig->others, ggml_new_tensor_4d(rig->context, type, a, b, c, d));
}

static tensor *new_cache(struct rig *rig, const struct setup *s, enum qt_cache_type type,
                         int size) {
    const int streams = s->kv_rows ? 1 : s->streams;
    tensor *cache =
        placed(rig, qt_cache_formats[type].ggml_type, size, s->kv_heads, CELLS, streams);
    qt_random_cache(type, &rig->seed, cache->data, size * s->kv_heads * CELLS * streams);
    return ggml_permute(rig->context, cache, 0, 2, 1, 3);
}

// It hides a third of the columns, and lowers another third. Each row has its first.
static tensor *new_mask(struct rig *rig, const struct setup *s, const tensor *rows) {
    const int columns = rows ? COLUMNS : CELLS;
    tensor *mask = placed(rig, GGML_F16, columns, PADDED_TOKENS, s->mask_heads, s->streams);
    const int per_stream = columns * PADDED_TOKENS * s->mask_heads;
    for (int i = 0; i < per_stream * s->streams; i++) {
        static const uint16_t halves[] = {0, HALF_MINUS_ONE, QT_MASKED};
        const bool is_padding =
            rows && ((int32_t *)rows->data)[i / per_stream * columns + i % columns] < 0;
        ((uint16_t *)mask->data)[i] =
            is_padding ? QT_MASKED : halves[i % columns ? qt_random(&rig->seed) % 3 : 0];
    }
    return mask;
}

static tensor *attention(struct rig *rig, struct setup s) {
    tensor *q = rig_input(rig, s.k_size, HEADS, s.n, s.streams);
    q = ggml_permute(rig->context, q, 0, 2, 1, 3);
    tensor *k = new_cache(rig, &s, s.k_type, s.k_size);
    tensor *v = s.v_size ? new_cache(rig, &s, s.v_type, s.v_size)
                         : ggml_view_4d(rig->context, k, 32, k->ne[1], k->ne[2], k->ne[3], k->nb[1],
                                        k->nb[2], k->nb[3], 0);
    tensor *rows = s.kv_rows ? placed(rig, GGML_I32, COLUMNS, s.streams, 1, 1) : NULL;
    for (int i = 0; rows && i < COLUMNS * s.streams; i++)
        ((int32_t *)rows->data)[i] =
            i % COLUMNS < COLUMNS - 5 ? (int32_t)(qt_random(&rig->seed) % CELLS) : -1;
    tensor *mask = s.mask_heads ? new_mask(rig, &s, rows) : NULL;
    const float scale = 1 / sqrtf((float)s.k_size);
    tensor *y =
        rows ? ggml_flash_attn_ext_rows(rig->context, q, k, v, mask, rows, scale, s.max_bias,
                                        s.softcap)
             : ggml_flash_attn_ext(rig->context, q, k, v, mask, scale, s.max_bias, s.softcap);
    if (s.sinks) {
        tensor *sinks = placed(rig, GGML_F32, HEADS, 1, 1, 1);
        for (int head = 0; head < HEADS; head++)
            ((float *)sinks->data)[head] = (float)head + 2;
        ggml_flash_attn_ext_add_sinks(y, sinks);
    }
    return rig_add(rig, y);
}

// Some versions of ggml sum the values in halves, which costs them about a thousandth.
static void require_agreement(struct setup s) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    tensor *y = attention(&rig, s);
    rig_compute(&rig);
    const float *ours = y->data, *theirs = stock_result(&rig, y)->data;
    double difference = 0, size = 0;
    for (size_t i = 0; i < ggml_nbytes(y) / sizeof *ours; i++) {
        difference += pow(ours[i] - theirs[i], 2);
        size += pow(ours[i], 2);
    }
    REQUIRE(difference > 0 && sqrt(difference / size) < 5e-3);
    rig_close(&rig);
}

static void every_cache_type(void) {
    for (int type = 0; type < QT_CACHE_TYPE_COUNT; type++)
        for (int n = 1; n <= 40; n += 39) {
            struct setup s = plain;
            s.k_type = type;
            s.v_type = n == 1 ? type : (type + 4) % QT_CACHE_TYPE_COUNT;
            s.n = n;
            require_agreement(s);
        }
}

static void assert_all_taken(int nodes) {
    assert_int_equal(counted("operations.attention.taken"), nodes);
    assert_int_equal(counted("operations.attention.handed_off"), 0);
    assert_int_equal(counted("operations.attention.check.outputs"), 50 * nodes);
    assert_int_equal(counted("operations.attention.check.failures"), 0);
    assert_int_equal(counted("taken"), 0);
}

static void takes_every_cache_type(void **state) {
    (void)state;
    RUN(every_cache_type, "QTUNE_VARIANT=attention", "QTUNE_CHECK=50");
    assert_all_taken(2 * QT_CACHE_TYPE_COUNT);
}

enum { FEATURES = 9 };

// The last feature needs ggml 1.0.
static int feature_count(void) {
    return FEATURES - !ggml_flash_attn_ext_rows;
}

static void every_feature(void) {
    struct setup s[FEATURES];
    for (int i = 0; i < FEATURES; i++)
        s[i] = plain;
    s[0].mask_heads = 0;
    s[1].mask_heads = 3, s[1].streams = 2;
    s[2].sinks = true;
    s[3].softcap = 0.5f;
    s[4].max_bias = 8;
    s[5].kv_heads = 1, s[5].v_size = 0;
    s[6].kv_heads = HEADS, s[6].k_size = 72, s[6].v_size = 40;
    s[7].k_size = 576, s[7].v_size = 512, s[7].kv_heads = 1;
    s[8].kv_rows = true, s[8].streams = 4;
    for (int i = 0; i < feature_count(); i++)
        require_agreement(s[i]);
}

static void honours_every_feature_in_each_family(void **state) {
    (void)state;
    static const char *const families[] = {"QTUNE_VARIANT=attention-tiles",
                                           "QTUNE_VARIANT=attention-stream"};
    for (size_t i = 0; i < QT_COUNT(families); i++) {
        RUN(every_feature, families[i], "QTUNE_CHECK=50");
        assert_all_taken(feature_count());
    }
}

static void unknown_nodes(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    struct setup odd_size = plain;
    odd_size.k_size = 36;
    tensor *left[] = {attention(&rig, plain), attention(&rig, plain), attention(&rig, odd_size)};
    left[0]->op_params[5] = 1;
    left[1]->src[6] = left[1]->src[0];
    rig_compute(&rig);
    for (size_t i = 0; i < QT_COUNT(left); i++)
        REQUIRE(is_stock(&rig, left[i]));
    rig_close(&rig);
}

static void declines_what_it_does_not_know(void **state) {
    (void)state;
    RUN(unknown_nodes, "QTUNE_VARIANT=attention");
    assert_int_equal(counted("operations.attention.taken"), 0);
    assert_int_equal(counted("operations.attention.handoffs.unsupported"), 3);
}

static void left_to_ggml(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *y = attention(&rig, plain);
    rig_product(&rig, rig_weight(&rig, QT_Q4_0, 256, 16, 1, 1), rig_input(&rig, 256, 1, 1, 1));
    rig_compute(&rig);
    REQUIRE(is_stock(&rig, y));
    rig_close(&rig);
}

static void a_variable_turns_it_off(void **state) {
    (void)state;
    RUN(left_to_ggml, "QTUNE_OFF=Attention");
    assert_int_equal(counted("operations.attention.handoffs.handoff/host"), 1);
    assert_int_equal(counted("taken"), 1);
    assert_int_equal(counted("handed_off"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_every_cache_type),
        cmocka_unit_test(honours_every_feature_in_each_family),
        cmocka_unit_test(declines_what_it_does_not_know),
        cmocka_unit_test(a_variable_turns_it_off),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
