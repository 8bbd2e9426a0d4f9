// Which nodes the hook takes, and that it computes them right, on a real ggml.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"
#include "variants/matmul/reference.h"

#include <string.h>

static void every_format(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *products[2 * QT_QUANTIZED_COUNT];
    int count = 0;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++) {
        if (!host_has(format))
            continue;
        tensor *weight = rig_weight(&rig, format, 512, 19, 1, 1);
        products[count++] = rig_product(&rig, weight, rig_input(&rig, 512, 1, 1, 1));
        products[count++] = rig_product(&rig, weight, rig_input(&rig, 512, 7, 1, 1));
    }
    rig_compute(&rig);
    for (int i = 0; i < count; i++)
        REQUIRE(is_right(products[i]));
    rig_close(&rig);
}

static void takes_every_format_packed_or_not(void **state) {
    (void)state;
    int products = 0;
    for (int format = 0; format < QT_QUANTIZED_COUNT; format++)
        products += 2 * host_has(format);
    assert_true(products >= 2 * 21);
    static const char *const holds[] = {"QTUNE_PACK_MB=0", PACKED};
    for (int packs = 0; packs < 2; packs++) {
        RUN(every_format, holds[packs], "QTUNE_CHECK=5");
        assert_int_equal(counted("taken"), products);
        assert_int_equal(counted("handed_off"), 0);
        assert_int_equal(counted("packed_bytes") > 0, packs);
        assert_int_equal(counted("packed_bytes_at_exit"), 0);
        assert_int_equal(counted("check.outputs"), 5 * products);
        assert_int_equal(counted("check.failures"), 0);
    }
}

static void batches_and_strides(void) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    tensor *flat = rig_weight(&rig, QT_Q4_K, 256, 20, 1, 1);
    tensor *sliced = rig_weight(&rig, QT_Q5_0, 256, 17, 3, 2);
    tensor *wide = rig_input(&rig, 300, 6, 7, 4);
    const size_t *nb = wide->nb;
    tensor *products[] = {
        rig_product(&rig, flat, rig_input(&rig, 256, 3, 2, 2)),
        rig_product(&rig, flat, rig_input(&rig, 256, 1, 5, 1)),
        rig_product(&rig, sliced, rig_input(&rig, 256, 2, 3, 2)),
        rig_product(&rig, sliced, rig_input(&rig, 256, 2, 6, 4)),
        rig_product(&rig, flat,
                    ggml_view_4d(rig.context, wide, 256, 5, 1, 1, nb[1], nb[2], nb[3], 4)),
        rig_product(&rig, sliced,
                    ggml_view_4d(rig.context, wide, 256, 2, 6, 2, 2 * nb[1], nb[2], 2 * nb[3], 12)),
        rig_product(&rig, sliced,
                    ggml_permute(rig.context, rig_input(&rig, 256, 3, 5, 2), 0, 2, 1, 3)),
    };
    rig_compute(&rig);
    for (size_t i = 0; i < QT_COUNT(products); i++)
        REQUIRE(is_right(products[i]));
    rig_close(&rig);
}

static void honours_batches_broadcasts_and_strides(void **state) {
    (void)state;
    RUN(batches_and_strides, PACKED, "QTUNE_CHECK=20");
    assert_int_equal(counted("taken"), 7);
    assert_int_equal(counted("check.failures"), 0);
    RUN(batches_and_strides, "QTUNE_PACK_MB=0");
    assert_int_equal(counted("taken"), 7);
}

static void experts(void) {
    enum { EXPERTS = 8, CHOSEN = 5, USED = 4 }; // so some get no token
    struct rig rig;
    rig_open(&rig, THREADS(3));
    tensor *gate = rig_weight(&rig, QT_Q4_K, 256, 18, EXPERTS, 1);
    tensor *up = rig_weight(&rig, QT_Q4_K, 256, 33, EXPERTS, 1);
    static const int token_counts[] = {1, 11};
    tensor *products[8];
    int count = 0;
    for (size_t i = 0; i < QT_COUNT(token_counts); i++) {
        const int tokens = token_counts[i];
        tensor *ids = rig_ids(&rig, USED, tokens, CHOSEN), *x = rig_input(&rig, 256, 1, tokens, 1);
        int32_t *first = ids->data;
        first[2] = first[0]; // chosen twice
        first[3] = -1;       // skipped
        products[count++] = rig_add(&rig, ggml_mul_mat_id(rig.context, gate, x, ids));
        products[count++] = rig_add(&rig, ggml_mul_mat_id(rig.context, up, x, ids));
        for (int rows = 2; rows <= USED; rows += 2)
            products[count++] = rig_add(
                &rig, ggml_mul_mat_id(rig.context, up, rig_input(&rig, 256, rows, tokens, 1), ids));
    }
    rig_compute(&rig);
    for (int i = 0; i < count; i++)
        REQUIRE(is_right(products[i]));
    rig_close(&rig);
}

static void routes_tokens_to_experts(void **state) {
    (void)state;
    static const char *const settings[] = {PACKED, "QTUNE_PACK_MB=0", "QTUNE_VARIANT=gemv"};
    for (size_t i = 0; i < QT_COUNT(settings); i++) {
        RUN(experts, settings[i], "QTUNE_CHECK=20");
        assert_int_equal(counted("taken"), 8);
        assert_int_equal(counted("check.failures"), 0);
    }
}

static void negate_source(tensor *node, int ith, int nth, void *source) {
    (void)node, (void)nth;
    tensor *x = source;
    for (int64_t i = 0; ith == 0 && i < x->ne[0] * x->ne[1]; i++)
        ((float *)x->data)[i] *= -1;
}

// Three products of one tensor, with something that negates it before the last.
static void shared_activations(int64_t n, bool by_custom_op) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *x = rig_input(&rig, 256, n, 1, 1);
    tensor *q = rig_product(&rig, rig_weight(&rig, QT_Q4_K, 256, 32, 1, 1), x);
    tensor *k = rig_product(&rig, rig_weight(&rig, QT_Q4_K, 256, 16, 1, 1), x);
    rig_add(&rig, by_custom_op ? ggml_custom_4d(rig.context, GGML_F32, 1, 1, 1, 1, NULL, 0,
                                                negate_source, 1, x)
                               : ggml_neg_inplace(rig.context, x));
    tensor *v = rig_product(&rig, rig_weight(&rig, QT_Q4_K, 256, 16, 1, 1), x);
    for (int round = 0; round < 2; round++) {
        qt_random_activations(&rig.seed, x->data, 256 * n);
        rig_compute(&rig);
        REQUIRE(is_right(v));
        negate_source(NULL, 0, 1, x);
        REQUIRE(is_right(q) && is_right(k));
    }
    rig_close(&rig);
}

static void changing_activations(void) {
    for (int by_custom_op = 0; by_custom_op < 2; by_custom_op++) {
        shared_activations(1, by_custom_op);
        shared_activations(9, by_custom_op);
    }
}

static void quantizes_again_what_has_changed(void **state) {
    (void)state;
    RUN(changing_activations, AS_USUAL);
    assert_int_equal(counted("taken"), 4 * 2 * 3);
}

static bool negate_once(void *source) {
    tensor **x = source;
    if (*x)
        negate_source(NULL, 0, 1, *x);
    *x = NULL;
    return false;
}

// The hook cannot know of this change, so the second result shows whether x was read again.
static void secretly_changed_activations(void) {
    struct rig rig;
    rig_open(&rig, 1);
    tensor *x = rig_input(&rig, 256, 9, 1, 1), *to_negate = x;
    rig_product(&rig, rig_weight(&rig, QT_Q4_K, 256, 32, 1, 1), x);
    rig_add(&rig, ggml_neg_inplace(rig.context, rig_input(&rig, 256, 1, 1, 1)));
    tensor *up = rig_product(&rig, rig_weight(&rig, QT_Q4_K, 256, 16, 1, 1), x);
    ggml_backend_cpu_set_abort_callback(rig.cpu, negate_once, &to_negate);
    rig_compute(&rig);
    negate_source(NULL, 0, 1, x);
    REQUIRE(!to_negate && is_right(up));
    rig_close(&rig);
}

static void quantizes_shared_activations_once(void **state) {
    (void)state;
    RUN(secretly_changed_activations, AS_USUAL);
    assert_int_equal(counted("taken"), 2);
}

// Dense, batched and as experts, in rows that are not whole vectors.
static void float_weights(void) {
    enum { K = 77, M = 35, EXPERTS = 5, USED = 2 };
    struct rig rig;
    rig_open(&rig, THREADS(3));
    for (int format = QT_QUANTIZED_COUNT; format < QT_FORMAT_COUNT; format++) {
        for (int n = 1; host_has(format) && n < 60; n *= 7) {
            tensor *dense = rig_weight(&rig, format, K, M, 1, 1);
            tensor *sliced = rig_weight(&rig, format, K, M, EXPERTS, 1);
            rig_product(&rig, dense, rig_input(&rig, K, n, 1, 1));
            rig_product(&rig, sliced, rig_input(&rig, K, n, 2 * EXPERTS, 1));
            rig_add(&rig, ggml_mul_mat_id(rig.context, sliced, rig_input(&rig, K, 1, n, 1),
                                          rig_ids(&rig, USED, n, EXPERTS)));
        }
    }
    rig_compute(&rig);
    for (int i = 0; i < ggml_graph_n_nodes(rig.graph); i++) {
        const tensor *y = ggml_graph_nodes(rig.graph)[i];
        REQUIRE(y->view_src || is_precise(y) || is_right(y));
    }
    rig_close(&rig);
}

static void takes_float_weights(void **state) {
    (void)state;
    RUN(float_weights, "QTUNE_VARIANT=float", "QTUNE_CHECK=5");
    assert_int_equal(counted("taken"), 9 * (3 + host_has(QT_F8_E4M3)));
    assert_int_equal(counted("handed_off"), 0);
    assert_int_equal(counted("packed_bytes"), 0);
    assert_int_equal(counted("check.outputs"), 5 * counted("taken"));
    assert_int_equal(counted("check.failures"), 0);
}

static void unsuitable_float_nodes(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *f16 = rig_weight(&rig, QT_F16, 64, 32, 1, 1), *x = rig_input(&rig, 64, 3, 1, 1);
    tensor *bf16 = rig_weight(&rig, QT_BF16, 64, 32, 1, 1);
    const size_t *nb = f16->nb;
    tensor *left[] = {
        rig_product(&rig, f16, x),
        rig_product(&rig, bf16, x),
        rig_product(&rig, f16, f16), // activations that are halves, as a convolution's are
        rig_product(&rig, ggml_view_4d(rig.context, f16, 64, 32, 1, 1, nb[1], nb[2], nb[3], 0), x),
        // These are not counted. The first stands for a KV cache or an adapter.
        rig_product(&rig, rig_input(&rig, 64, 64, 1, 1), x),
        rig_product(&rig, rig_weight(&rig, QT_F32, 64, 31, 1, 1), x),
    };
    left[0]->op_params[1] = 77; // a hint, as on a cache's rotation, which is not counted either
    left[1]->op_params[3] = 10; // fp32 activations
    tensor *fp32 = rig_product(&rig, f16, x);
    fp32->op_params[3] = 10;
    rig_compute(&rig);
    for (size_t i = 0; i < QT_COUNT(left); i++)
        REQUIRE(is_stock(&rig, left[i]));
    REQUIRE(is_precise(fp32));
    rig_close(&rig);
}

static void leaves_unsuitable_float_nodes(void **state) {
    (void)state;
    RUN(unsuitable_float_nodes, "QTUNE_VARIANT=float");
    assert_int_equal(counted("taken"), 1);
    assert_int_equal(counted("handoffs.unsupported"), 3);
    assert_int_equal(counted("handed_off"), 3);
}

static void unsuitable_nodes(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *weight = rig_weight(&rig, QT_Q8_0, 64, 32, 1, 1), *x = rig_input(&rig, 64, 3, 1, 1);
    tensor *not_a_weight =
        rig_place(&rig.others, ggml_new_tensor_4d(rig.context, weight->type, 64, 32, 1, 1));
    memcpy(not_a_weight->data, weight->data, ggml_nbytes(weight));
    tensor *floats =
        rig_place(&rig.weights, ggml_new_tensor_4d(rig.context, GGML_F32, 64, 8, 1, 1));
    const size_t *nb = weight->nb;
    tensor *left[] = {
        rig_product(&rig, not_a_weight, x), // as a LoRA adapter or a KV cache; not counted
        rig_product(&rig, floats, x),       // not counted
        rig_product(&rig,
                    ggml_view_4d(rig.context, weight, 64, 16, 1, 1, nb[1], nb[2], nb[3], nb[1]), x),
        rig_product(&rig, weight, not_a_weight), // activations that are quantized already
        rig_product(&rig, weight, x),
        rig_product(&rig, weight, x),
    };
    left[4]->op_params[1] = 77; // a hint
    left[5]->op_params[3] = 10; // fp32 activations
    tensor *fp32_sums = rig_product(&rig, weight, x), *int8 = rig_product(&rig, weight, x);
    fp32_sums->op_params[0] = 10;
    int8->op_params[3] = 30;
    rig_product(&rig, weight, rig_input(&rig, 64, 0, 1, 1)); // no rows, so no callback
    rig_compute(&rig);
    for (size_t i = 0; i < QT_COUNT(left); i++)
        REQUIRE(is_stock(&rig, left[i]));
    REQUIRE(is_right(fp32_sums) && is_right(int8));
    rig_close(&rig);
}

static void leaves_the_rest_untouched(void **state) {
    (void)state;
    RUN(unsuitable_nodes, AS_USUAL);
    assert_int_equal(counted("taken"), 2);
    assert_int_equal(counted("handed_off"), 4);
    assert_int_equal(counted("handoffs.unsupported"), 4);
}

static void left_to_ggml(void) {
    multiply_once(false);
}

static void a_handoff_is_stock(void **state) {
    (void)state;
    RUN(left_to_ggml, "QTUNE_VARIANT=handoff/vecdot");
    assert_int_equal(counted("handoffs.handoff/vecdot"), 1);
    RUN(left_to_ggml, "QTUNE_VARIANT=handoff/host");
    assert_int_equal(counted("handoffs.handoff/host"), 1);
    assert_int_equal(counted("taken") + counted("packed_bytes"), 0);
}

static bool always(void *unused) {
    (void)unused;
    return true;
}

static void abort_two_products(bool share_input) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *x = rig_input(&rig, 256, 2, 1, 1);
    tensor *other = share_input ? x : rig_input(&rig, 256, 2, 1, 1);
    tensor *first = rig_product(&rig, rig_weight(&rig, QT_Q4_0, 256, 16, 1, 1), x);
    tensor *second = rig_product(&rig, rig_weight(&rig, QT_Q4_0, 256, 16, 1, 1), other);
    const int op = first->op;
    ggml_backend_cpu_set_abort_callback(rig.cpu, always, NULL);
    REQUIRE(ggml_backend_graph_compute(rig.cpu, rig.graph) == GGML_STATUS_ABORTED);
    // Products of one input are one piece of work, which an abort does not part.
    REQUIRE(first->op == op && second->op == op && is_right(second) == share_input);
    ggml_backend_cpu_set_abort_callback(rig.cpu, NULL, NULL);
    rig_compute(&rig);
    REQUIRE(is_right(first) && is_right(second));
    rig_close(&rig);
}

static void aborted_graph(void) {
    abort_two_products(false);
}

static void aborted_fusion(void) {
    abort_two_products(true);
}

static void restores_an_aborted_graph(void **state) {
    (void)state;
    RUN(aborted_graph, AS_USUAL);
    assert_int_equal(counted("taken"), 3);
    RUN(aborted_fusion, AS_USUAL);
    assert_int_equal(counted("taken"), 4);
}

// The hook is told of one thread, and does not see the calls that change that.
static void surprising_thread_counts(void) {
    struct rig rig;
    rig_open(&rig, 1);
    tensor *y =
        rig_product(&rig, rig_weight(&rig, QT_Q6_K, 256, 70, 1, 1), rig_input(&rig, 256, 9, 1, 1));
    const int many = 2 * (int)sysconf(_SC_NPROCESSORS_ONLN) + 3;
    const int counts[] = {many, many, 2, 2};
    for (size_t i = 0; i < QT_COUNT(counts); i++) {
        ggml_backend_cpu_set_n_threads(rig.cpu, THREADS(counts[i]));
        memset(y->data, 0xff, ggml_nbytes(y));
        rig_compute(&rig);
        REQUIRE(is_right(y));
    }
    rig_close(&rig);
}

static void runs_on_the_threads_that_it_gets(void **state) {
    (void)state;
    RUN(surprising_thread_counts, AS_USUAL);
    assert_int_equal(counted("taken"), 4);
}

static void two_models(void) {
    multiply_once(true);
    multiply_once(true);
}

static void says_one_line_per_model(void **state) {
    (void)state;
    RUN(two_models, AS_USUAL);
    assert_int_equal(occurrences(child_log(), "\n"), 2);
    assert_int_equal(occurrences(child_log(), "defaults"), 2);
    RUN(two_models, "QTUNE_LOG=0");
    assert_string_equal(child_log(), "");
    RUN(two_models, "QTUNE_LOG=2");
    assert_int_equal(occurrences(child_log(), "threads: standard/"), 2);
}

static void names_bad_settings_and_goes_on(void **state) {
    (void)state;
    RUN(two_models, "QTUNE_CHECK=lots", "QTUNE_PACK_MB=-1", "QTUNE_DB=log", "QTUNE_STATS=no/such");
    assert_int_equal(occurrences(child_log(), "QTUNE_CHECK"), 1);
    assert_int_equal(occurrences(child_log(), "QTUNE_PACK_MB"), 1);
    assert_int_equal(occurrences(child_log(), "no/such: No such file"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_every_format_packed_or_not),
        cmocka_unit_test(takes_float_weights),
        cmocka_unit_test(leaves_unsuitable_float_nodes),
        cmocka_unit_test(honours_batches_broadcasts_and_strides),
        cmocka_unit_test(routes_tokens_to_experts),
        cmocka_unit_test(quantizes_again_what_has_changed),
        cmocka_unit_test(quantizes_shared_activations_once),
        cmocka_unit_test(leaves_the_rest_untouched),
        cmocka_unit_test(a_handoff_is_stock),
        cmocka_unit_test(restores_an_aborted_graph),
        cmocka_unit_test(runs_on_the_threads_that_it_gets),
        cmocka_unit_test(says_one_line_per_model),
        cmocka_unit_test(names_bad_settings_and_goes_on),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
