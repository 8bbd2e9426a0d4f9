// Fused blocks on a real ggml, whose allocator decides which tensors share memory.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FUSED "QTUNE_VARIANT=block-fused/portable/down"

enum { K = 256, M = 512, EXPERTS = 4, USED = 2 };
enum { REGLU, GEGLU, SWIGLU, SWIGLU_OAI, GEGLU_ERF, GEGLU_QUICK }; // in every ggml so far

enum twist {
    PLAIN,
    MERGED,
    MERGED_AND_SWAPPED,
    ROUTED,
    // These must not be fused.
    GATE_IS_OUTPUT,
    UP_IS_READ_AGAIN,
    UP_IS_VIEWED,
    OTHER_FORMATS,
    OTHER_INPUTS,
    WITH_CALLBACK,
    // These must not hand the GLU's output over.
    GLU_IS_OUTPUT,
    GLU_IS_READ_AGAIN,
};

struct block {
    enum twist twist;
    int kind, n;
};

static tensor *product(struct rig *rig, enum qt_format_id format, int m, tensor *x, tensor *ids) {
    tensor *weight = rig_weight(rig, format, x->ne[0], m, ids ? EXPERTS : 1, 1);
    return ids ? ggml_mul_mat_id(rig->context, weight, x, ids)
               : ggml_mul_mat(rig->context, weight, x);
}

static bool ignore(tensor *node, bool ask, void *userdata) {
    (void)node, (void)userdata;
    return !ask;
}

// Returns the floats of the outputs, which the caller frees, and their count.
static float *compute_outputs(struct rig *rig, tensor *const *outputs, bool with_callback,
                              size_t *count) {
    struct ggml_backend_sched *sched = ggml_backend_sched_new(&rig->cpu, NULL, 1, 64, false, true);
    if (with_callback)
        ggml_backend_sched_set_eval_callback(sched, ignore, NULL);
    REQUIRE(ggml_backend_sched_alloc_graph(sched, rig->graph));
    for (int round = 0; round < 2; round++) // the first packs, and must leave the graph as it was
        REQUIRE(ggml_backend_sched_graph_compute(sched, rig->graph) == 0);
    float *all = NULL;
    for (*count = 0; *outputs; outputs++) {
        const size_t bytes = ggml_nbytes(*outputs);
        REQUIRE((all = realloc(all, *count * sizeof *all + bytes)));
        memcpy(all + *count, (*outputs)->data, bytes);
        *count += bytes / sizeof *all;
    }
    ggml_backend_sched_free(sched);
    rig_close(rig);
    return all;
}

// The input is a node, so that the allocator may put the GLU's output over it.
static float *feed_forward(struct block b, bool apart, size_t *count) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    context *c = rig.context;
    tensor *ids = b.twist == ROUTED ? rig_ids(&rig, USED, b.n, EXPERTS) : NULL;
    tensor *given = ids ? rig_input(&rig, 4 * K, 1, b.n, 1) : rig_input(&rig, 4 * K, b.n, 1, 1);
    tensor *x = ggml_add(c, given, given);
    const bool is_merged = b.twist == MERGED || b.twist == MERGED_AND_SWAPPED;
    tensor *gate = product(&rig, QT_Q4_K, is_merged ? 2 * M : M, x, ids);
    tensor *up = product(&rig, b.twist == OTHER_FORMATS ? QT_Q6_K : QT_Q4_K, M,
                         b.twist == OTHER_INPUTS ? given : x, ids);
    tensor *glu = is_merged              ? ggml_glu(c, gate, b.kind, b.twist == MERGED_AND_SWAPPED)
                  : b.kind == SWIGLU_OAI ? ggml_swiglu_oai(c, gate, up, 1.7f, 0.5f)
                                         : ggml_glu_split(c, gate, up, b.kind);
    // Float weights round no activation, so they show small differences as small.
    tensor *outputs[3] = {product(&rig, QT_F32, K, glu, ids)};
    if (b.twist == GATE_IS_OUTPUT || b.twist == GLU_IS_OUTPUT)
        outputs[1] = b.twist == GATE_IS_OUTPUT ? gate : glu;
    if (b.twist == UP_IS_READ_AGAIN || b.twist == GLU_IS_READ_AGAIN)
        outputs[1] =
            ggml_add(c, b.twist == UP_IS_READ_AGAIN ? up : glu, rig_input(&rig, M, 1, 1, 1));
    if (b.twist == UP_IS_VIEWED)
        outputs[1] = ggml_add(c, ggml_view_1d(c, up, M, 0), rig_input(&rig, M, 1, 1, 1));
    for (tensor **output = outputs; *output; output++)
        rig_add_output(&rig, *output);
    if (apart)
        ggml_set_output(gate);
    return compute_outputs(&rig, outputs, b.twist == WITH_CALLBACK, count);
}

// ggml takes GELU from a table of halves.
static void require_same_result(struct block b) {
    size_t count;
    float *fused = feed_forward(b, false, &count), *apart = feed_forward(b, true, &count);
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        difference += pow(fused[i] - apart[i], 2);
        size += pow(apart[i], 2);
    }
    REQUIRE(sqrt(difference / size) < (b.kind == GEGLU || b.kind == GEGLU_QUICK ? 1e-3 : 1e-6));
    free(fused);
    free(apart);
}

static const struct block fusable[] = {
    {PLAIN, SWIGLU, 1},          {PLAIN, SWIGLU, 40},
    {PLAIN, REGLU, 2},           {PLAIN, GEGLU, 5},
    {PLAIN, GEGLU_QUICK, 5},     {PLAIN, SWIGLU_OAI, 5},
    {MERGED, SWIGLU, 5},         {MERGED_AND_SWAPPED, SWIGLU, 1},
    {ROUTED, SWIGLU, 1},         {ROUTED, SWIGLU, 40},
    {GLU_IS_OUTPUT, SWIGLU, 40}, {GLU_IS_READ_AGAIN, SWIGLU, 40}};

static void fusable_blocks(void) {
    for (size_t i = 0; i < QT_COUNT(fusable); i++)
        require_same_result(fusable[i]);
}

// Each graph is computed twice. Where the GLU stays apart, gate and up may still run side by side.
static void fuses_feed_forward_blocks(void **state) {
    (void)state;
    const int64_t glus = 2 * QT_COUNT(fusable);
    RUN(fusable_blocks, "QTUNE_VARIANT=");
    assert_int_equal(counted("operations.block.handed_off"), glus);
    RUN(fusable_blocks, FUSED, "QTUNE_CHECK=50");
    assert_int_equal(counted("operations.block.handed_off"), glus);
    assert_int_equal(counted("operations.block.check.outputs"), 50 * glus);
    assert_int_equal(counted("operations.block.check.failures"), 0);
    assert_int_equal(counted("check.products"), counted("taken"));
    assert_int_equal(counted("check.failures"), 0);
}

static void unfusable_blocks(void) {
    for (enum twist twist = GATE_IS_OUTPUT; twist <= WITH_CALLBACK; twist++)
        require_same_result((struct block){twist, SWIGLU, 5});
    require_same_result((struct block){PLAIN, GEGLU_ERF, 5});
}

static void leaves_intermediates_that_others_may_read(void **state) {
    (void)state;
    RUN(unfusable_blocks, FUSED);
    assert_int_equal(counted("operations.block.handoffs.handoff/host"),
                     4 * (WITH_CALLBACK - GATE_IS_OUTPUT + 1));
    assert_int_equal(counted("operations.block.handoffs.unsupported"), 4);
}

static void a_variable_or_the_plan_keeps_nodes_apart(void **state) {
    (void)state;
    static const char *const settings[] = {"QTUNE_OFF=block", "QTUNE_VARIANT=block-separate"};
    for (size_t i = 0; i < QT_COUNT(settings); i++) {
        RUN(fusable_blocks, "QTUNE_VARIANT=", settings[i]);
        assert_int_equal(counted("operations.block.taken"), 0);
    }
}

// The product in the middle is one block's down, and the next one's gate and up.
static float *two_glus(bool apart, size_t *count) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    tensor *x = rig_input(&rig, M, 40, 1, 1);
    for (int i = 0; i < 2; i++) {
        x = ggml_glu(rig.context, product(&rig, QT_Q8_0, 2 * M, x, NULL), REGLU, false);
        if (apart)
            ggml_set_output(x);
    }
    tensor *outputs[2] = {product(&rig, QT_Q8_0, K, x, NULL)};
    rig_add_output(&rig, outputs[0]);
    return compute_outputs(&rig, outputs, false, count);
}

static void chained_blocks(void) {
    size_t count;
    float *fused = two_glus(false, &count), *apart = two_glus(true, &count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(fused[i] == apart[i]);
    free(fused);
    free(apart);
}

static void a_product_serves_one_block(void **state) {
    (void)state;
    RUN(chained_blocks, FUSED);
    assert_int_equal(counted("operations.block.handed_off"), 2);
}

static void normed_queries(void) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    tensor *x = rig_input(&rig, K, 40, 1, 1),
           *q = rig_add(&rig, product(&rig, QT_Q4_K, K, x, NULL));
    rig_add(&rig, ggml_rms_norm(rig.context, q, 1));
    tensor *k = rig_add(&rig, product(&rig, QT_Q4_K, 40, x, NULL));
    rig_compute(&rig);
    REQUIRE(is_right(q) && is_right(k));
    rig_close(&rig);
}

static void a_norm_between_them_does_not_part_q_and_k(void **state) {
    (void)state;
    RUN(normed_queries, FUSED);
    assert_int_equal(counted("operations.block.taken"), 1);
}

// A node between Q and K may read memory that K's output gets later.
static void three_products(bool k_reuses_memory) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    tensor *x = rig_input(&rig, K, 5, 1, 1), *busy = rig_input(&rig, 40, 5, 1, 1);
    tensor *q = rig_add(&rig, product(&rig, QT_Q4_K, 100, x, NULL));
    tensor *twice = rig_add(&rig, ggml_add(rig.context, busy, busy));
    const float first = *(float *)busy->data;
    tensor *k = rig_add(&rig, product(&rig, QT_Q4_K, 40, x, NULL));
    tensor *v = rig_add(&rig, product(&rig, QT_Q4_K, 40, x, NULL));
    if (k_reuses_memory)
        k->data = busy->data;
    rig_compute(&rig);
    REQUIRE(is_right(q) && is_right(k) && is_right(v) && *(float *)twice->data == 2 * first);
    rig_close(&rig);
}

static void queries_keys_and_values(void) {
    three_products(false);
    three_products(true);
}

static void computes_k_and_v_early_only_into_free_memory(void **state) {
    (void)state;
    RUN(queries_keys_and_values, FUSED, "QTUNE_CHECK=20");
    assert_int_equal(counted("operations.block.taken"), 2);
    assert_int_equal(counted("operations.block.check.nodes"), 2);
    assert_int_equal(counted("taken"), 6);
    assert_int_equal(counted("check.products"), 6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fuses_feed_forward_blocks),
        cmocka_unit_test(leaves_intermediates_that_others_may_read),
        cmocka_unit_test(a_variable_or_the_plan_keeps_nodes_apart),
        cmocka_unit_test(a_product_serves_one_block),
        cmocka_unit_test(a_norm_between_them_does_not_part_q_and_k),
        cmocka_unit_test(computes_k_and_v_early_only_into_free_memory),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
