// Packs against the lives of weights: none goes stale, none outlives its weight.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"
#include "variants/matmul/reference.h"

#include <pthread.h>
#include <string.h>

enum { K = 256, M = 32 };

enum write_path {
    SET,
    SET_THROUGH_VIEW,
    SET_ASYNC,
    MEMSET,
    COPY,
    COPY_ASYNC,
    SET_2D,
    SET_2D_ASYNC,
    SET_N,
    COPY_N,
    CLEAR,
    WRITE_PATHS
};

// Writes to the last weight of the pair, and to both on the paths that take a list.
static void overwrite(struct rig *rig, enum write_path path, tensor *const pair[2]) {
    tensor *weight = pair[1], *other = rig_weight(rig, QT_Q8_0, K, M, 1, 1);
    const size_t row = weight->nb[1];
    if (path == SET)
        ggml_backend_tensor_set(weight, other->data, 5 * row, row);
    else if (path == SET_THROUGH_VIEW)
        ggml_backend_tensor_set(ggml_view_1d(rig->context, weight, K, (M - 1) * row), other->data,
                                0, row);
    else if (path == SET_ASYNC)
        ggml_backend_tensor_set_async(rig->cpu, weight, other->data, 0, row);
    else if (path == MEMSET)
        ggml_backend_tensor_memset(weight, 0, row, row);
    else if (path == COPY)
        ggml_backend_tensor_copy(other, weight);
    else if (path == COPY_ASYNC)
        ggml_backend_tensor_copy_async(rig->cpu, rig->cpu, other, weight);
    else if (path == SET_2D)
        ggml_backend_tensor_set_2d(weight, other->data, 0, row, 2, 2 * row, row);
    else if (path == SET_2D_ASYNC)
        ggml_backend_tensor_set_2d_async(rig->cpu, weight, other->data, 0, row, 2, 2 * row, row);
    else if (path == SET_N)
        ggml_backend_tensor_set_n(pair, other->data, (size_t[]){row, 3 * row},
                                  (size_t[]){row, 2 * row}, (size_t[]){0, row}, 2);
    else if (path == COPY_N)
        ggml_backend_tensor_copy_n((const tensor *[]){other, other}, pair, 2);
    else
        ggml_backend_buffer_clear(rig->weights.buffer, 0);
}

static enum write_path tested_path;

static void overwritten_weights(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *x = rig_input(&rig, K, 2, 1, 1), *pair[2], *products[2];
    for (int i = 0; i < 2; i++) {
        pair[i] = rig_weight(&rig, QT_Q8_0, K, M, 1, 1);
        products[i] = rig_product(&rig, pair[i], x);
    }
    rig_compute(&rig);
    REQUIRE(is_right(products[0]) && is_right(products[1]));
    overwrite(&rig, tested_path, pair);
    REQUIRE(!is_right(products[1])); // so a stale pack would be noticed
    rig_compute(&rig);
    REQUIRE(is_right(products[0]) && is_right(products[1]));
    rig_close(&rig);
}

static void a_write_drops_the_pack(void **state) {
    (void)state;
    for (tested_path = 0; tested_path < WRITE_PATHS; tested_path++) {
        print_message("write path %d\n", tested_path);
        RUN(overwritten_weights, PACKED);
        assert_int_equal(counted("variants." PACKED_VARIANT), 4);
    }
}

static void weight_written_by_a_graph(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *weight = rig_weight(&rig, QT_Q8_0, K, M, 1, 1), *x = rig_input(&rig, K, 2, 1, 1);
    tensor *y = rig_product(&rig, weight, x);
    struct ggml_cgraph *reading = rig.graph;
    rig_compute(&rig);

    rig_new_graph(&rig);
    rig_add(&rig, ggml_cpy(rig.context, rig_input(&rig, K, M, 1, 1), weight));
    tensor *after = rig_product(&rig, weight, x);
    rig_compute(&rig);
    REQUIRE(is_stock(&rig, after));

    rig.graph = reading;
    rig_compute(&rig);
    REQUIRE(is_right(y));
    rig_close(&rig);
}

static void a_graph_may_write_to_a_weight(void **state) {
    (void)state;
    RUN(weight_written_by_a_graph, PACKED);
    assert_int_equal(counted("taken"), 2);
}

// Buffers, tensors and data all come back at the same addresses, with other weights.
static void reloaded_models(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *x = rig_input(&rig, K, 1, 1, 1);
    tensor *weight = rig_weight(&rig, QT_Q4_0, K, M, 1, 1), *y = rig_product(&rig, weight, x);
    for (int load = 0; load < 100; load++) {
        weight->buffer = NULL;
        weight->data = NULL;
        qt_random_weights(QT_Q4_0, &rig.seed, rig_place(&rig.weights, weight)->data, K * M);
        rig_compute(&rig);
        REQUIRE(is_right(y));
        struct ggml_backend_buffer *buffer = rig.weights.buffer;
        if (load % 2) {
            buffer = ggml_backend_multi_buffer_alloc_buffer(&buffer, 1);
            ggml_backend_buffer_set_usage(buffer, GGML_USAGE_WEIGHTS);
        }
        ggml_backend_buffer_free(buffer);
        rig.weights.used = 0;
        rig.weights.buffer = ggml_backend_cpu_buffer_from_ptr(rig.weights.memory, 1 << 20);
        ggml_backend_buffer_set_usage(rig.weights.buffer, GGML_USAGE_WEIGHTS);
    }
    rig_close(&rig);
}

static void a_hundred_loads_keep_one_pack(void **state) {
    (void)state;
    RUN(reloaded_models, PACKED);
    assert_int_equal(counted("taken"), 100);
    assert_int_equal(counted("packed_bytes"), qt_row_bytes(QT_Q4_0, K * M));
    assert_int_equal(counted("packed_bytes_at_exit"), 0);
}

static void one_address_in_three_shapes(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    const int q4_0 = rig_weight(&rig, QT_Q4_0, K, M, 1, 1)->type;
    const struct {
        int type, k;
    } shapes[] = {{q4_0, K}, {q4_0, K / 2}, {qt_formats[QT_IQ4_NL].ggml_type, K}};
    for (size_t i = 0; i < QT_COUNT(shapes); i++) {
        const int k = shapes[i].k;
        rig.weights.used = 0;
        tensor *weight = ggml_new_tensor_4d(rig.context, shapes[i].type, k, K * M / k, 1, 1);
        tensor *y = rig_product(&rig, rig_place(&rig.weights, weight), rig_input(&rig, k, 1, 1, 1));
        rig_compute(&rig);
        REQUIRE(is_right(y));
    }
    rig_close(&rig);
}

static void type_and_shape_are_part_of_the_key(void **state) {
    (void)state;
    RUN(one_address_in_three_shapes, PACKED);
    assert_int_equal(counted("taken"), 1 + 2 + 3);
}

enum { MANY = 4200 }; // more than the table of weights has chains

static void many_weights(void) {
    struct rig rig;
    rig_open(&rig, 1);
    tensor *x = rig_input(&rig, 32, 1, 1, 1);
    for (int i = 0; i < MANY; i++)
        rig_product(&rig, rig_weight(&rig, QT_Q4_0, 32, 2, 1, 1), x);
    rig_compute(&rig);
    for (int i = 0; i < MANY; i++)
        REQUIRE(is_right(ggml_graph_nodes(rig.graph)[i]));
    rig_close(&rig);
}

static void there_is_no_slot_limit(void **state) {
    (void)state;
    RUN(many_weights, PACKED);
    assert_int_equal(counted("taken"), MANY);
    assert_int_equal(counted("refused_packs"), 0);
    assert_true(counted("packed_bytes") >= (int64_t)MANY * 18 * 16);
}

static void over_budget(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *x = rig_input(&rig, 1024, 1, 1, 1), *products[3];
    for (int i = 0; i < 3; i++)
        products[i] = rig_product(&rig, rig_weight(&rig, QT_Q8_0, 1024, 400, 1, 1), x);
    rig_compute(&rig);
    for (int i = 0; i < 3; i++)
        REQUIRE(is_right(products[i]) || (i == 2 && is_stock(&rig, products[i])));
    rig_close(&rig);
}

static void a_refused_weight_runs_unpacked_and_is_reported(void **state) {
    (void)state;
    RUN(over_budget, PACKED, "QTUNE_PACK_MB=2"); // no file has these originals, so they count too
    assert_int_equal(counted("variants." PACKED_VARIANT), 2);
    assert_int_equal(counted("refused_packs"), 1);
    assert_int_equal(counted("packed_bytes"), 2 * qt_row_bytes(QT_Q8_0, 1024 * 400));
    assert_non_null(strstr(child_log(), "1 without room"));
}

enum { CONTEXTS = 3, SHARED = 6, ROUNDS = 5 };

static tensor *shared[SHARED];
static pthread_barrier_t start;

// Each context has a model of its own, which comes and goes, beside the one that all share.
static void *context_thread(void *unused) {
    (void)unused;
    for (int round = 0; round < ROUNDS; round++) {
        struct rig rig;
        rig_open(&rig, THREADS(2));
        tensor *x = rig_input(&rig, K, 1 + round, 1, 1);
        for (int i = 0; i < SHARED; i++)
            rig_product(&rig, shared[i], x);
        rig_product(&rig, rig_weight(&rig, QT_Q5_K, K, M, 1, 1), x);
        if (round == 0)
            pthread_barrier_wait(&start);
        rig_compute(&rig);
        for (int i = 0; i <= SHARED; i++)
            REQUIRE(is_right(ggml_graph_nodes(rig.graph)[i]));
        rig_close(&rig);
    }
    return NULL;
}

static void concurrent_contexts(void) {
    struct rig model;
    rig_open(&model, 1);
    static char original[K * M * SHARED];
    for (int i = 0; i < SHARED; i++)
        shared[i] = rig_weight(&model, QT_IQ3_S, K, M, 1, 1);
    memcpy(original, model.weights.memory, model.weights.used);
    pthread_t threads[CONTEXTS];
    pthread_barrier_init(&start, NULL, CONTEXTS);
    for (int i = 0; i < CONTEXTS; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, context_thread, NULL));
    for (int i = 0; i < CONTEXTS; i++)
        pthread_join(threads[i], NULL);
    REQUIRE(!memcmp(original, model.weights.memory, model.weights.used)); // not packed in place
    rig_close(&model);
}

static void contexts_compute_at_once(void **state) {
    (void)state;
    RUN(concurrent_contexts, PACKED);
    assert_int_equal(counted("taken"), CONTEXTS * ROUNDS * (SHARED + 1));
    assert_int_equal(counted("packed_bytes_at_exit"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_drops_the_pack),
        cmocka_unit_test(a_graph_may_write_to_a_weight),
        cmocka_unit_test(a_hundred_loads_keep_one_pack),
        cmocka_unit_test(type_and_shape_are_part_of_the_key),
        cmocka_unit_test(there_is_no_slot_limit),
        cmocka_unit_test(a_refused_weight_runs_unpacked_and_is_reported),
        cmocka_unit_test(contexts_compute_at_once),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
