// Schedulers, repacking and unknown kinds of ggml.
#include "tests/dispatch/child.h"
#include "tests/dispatch/disguise.h"
#include "tests/dispatch/rig.h"

#include "dispatch/ggml/binding.h"
#include "dispatch/machine/machine.h"
#include "dispatch/plan/records.h"
#include "variants/matmul/variant.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { K = 256, M = 48, LARGE_BATCH = 32 }; // BLAS takes 32 columns and more

struct scheduled {
    struct rig rig;
    struct ggml_backend *first; // in front of the CPU, or NULL
    struct ggml_backend_sched *sched;
    tensor *small, *large;
};

static void schedule(struct scheduled *s, struct ggml_backend *first) {
    struct rig *rig = &s->rig;
    rig_open(rig, THREADS(2));
    struct ggml_backend *backends[] = {first, rig->cpu};
    s->first = first;
    s->sched = ggml_backend_sched_new(backends + !first, NULL, 2 - !first, 64, false, true);
    tensor *weight = rig_weight(rig, QT_Q4_0, K, M, 1, 1);
    s->small = ggml_mul_mat(rig->context, weight, rig_input(rig, K, 1, 1, 1));
    s->large = ggml_mul_mat(rig->context, weight, rig_input(rig, K, LARGE_BATCH, 1, 1));
    ggml_set_output(s->small);
    ggml_set_output(s->large);
    ggml_build_forward_expand(rig->graph, s->small);
    ggml_build_forward_expand(rig->graph, s->large);
}

// As llama.cpp does it.
static void allocate_and_compute(struct scheduled *s) {
    const int op = s->large->op;
    REQUIRE(ggml_backend_sched_alloc_graph(s->sched, s->rig.graph) && s->large->op == op);
    REQUIRE(ggml_backend_sched_graph_compute_async(s->sched, s->rig.graph) == 0);
    REQUIRE(s->large->op == op);
}

static bool ran_on_first(struct scheduled *s, tensor *node) {
    return ggml_backend_sched_get_tensor_backend(s->sched, node) == s->first;
}

static void unschedule(struct scheduled *s) {
    ggml_backend_sched_free(s->sched);
    ggml_backend_free(s->first);
    rig_close(&s->rig);
}

static void both_ways_to_compute(void) {
    for (int allocates = 0; allocates < 2; allocates++) {
        struct scheduled s;
        schedule(&s, NULL);
        if (allocates)
            allocate_and_compute(&s);
        else
            REQUIRE(ggml_backend_sched_graph_compute(s.sched, s.rig.graph) == 0);
        REQUIRE(is_right(s.small) && is_right(s.large));
        REQUIRE(ggml_backend_sched_get_n_splits(s.sched) == 1);
        unschedule(&s);
    }
}

static void takes_a_schedulers_products_once(void **state) {
    (void)state;
    RUN(both_ways_to_compute, AS_USUAL);
    assert_int_equal(counted("taken"), 4);
    assert_int_equal(counted("handed_off"), 0);
}

struct watch {
    int asked, seen;
    tensor *weight; // that the callback clears after the first product, or NULL
};

static bool is_op(const tensor *node, const char *name) {
    return !strcmp(ggml_op_name(node->op), name);
}

static bool watch_products(tensor *node, bool ask, void *userdata) {
    struct watch *watch = userdata;
    if (is_op(node, "UNARY"))
        REQUIRE(is_op(node->src[0], "MUL_MAT"));
    if (!is_op(node, "MUL_MAT"))
        return false;
    *(ask ? &watch->asked : &watch->seen) += 1;
    if (!ask && watch->weight)
        ggml_backend_tensor_memset(watch->weight, 0, 0, ggml_nbytes(watch->weight));
    return true;
}

static bool watch_nothing(tensor *node, bool ask, void *userdata) {
    watch_products(node, ask, userdata);
    return false;
}

static void eval_callbacks(void) {
    struct scheduled s;
    struct watch watch = {0};
    schedule(&s, NULL);
    ggml_backend_sched_set_eval_callback(s.sched, watch_products, &watch);
    allocate_and_compute(&s);
    REQUIRE(watch.asked == 2 && watch.seen == 2 && is_right(s.small) && is_right(s.large));
    ggml_backend_sched_set_eval_callback(s.sched, NULL, NULL);
    REQUIRE(ggml_backend_sched_graph_compute(s.sched, s.rig.graph) == 0 && watch.asked == 2);
    ggml_backend_sched_set_eval_callback(s.sched, watch_products, &watch);
    unschedule(&s);

    schedule(&s, NULL); // most likely at the same address
    allocate_and_compute(&s);
    REQUIRE(watch.asked == 2);
    unschedule(&s);

    schedule(&s, NULL); // the source of this node has yet to be computed when it is asked about
    ggml_build_forward_expand(s.rig.graph, ggml_neg_inplace(s.rig.context, s.large));
    ggml_backend_sched_set_eval_callback(s.sched, watch_nothing, &watch);
    allocate_and_compute(&s);
    REQUIRE(watch.asked == 4 && watch.seen == 2);
    unschedule(&s);
}

static void a_callback_that_writes_a_weight(void) {
    struct scheduled s;
    schedule(&s, NULL);
    struct watch watch = {.weight = s.large->src[0]};
    ggml_backend_sched_set_eval_callback(s.sched, watch_products, &watch);
    allocate_and_compute(&s);
    REQUIRE(is_right(s.large));
    unschedule(&s);
}

static void an_eval_callback_sees_ggmls_own_ops(void **state) {
    (void)state;
    RUN(eval_callbacks, AS_USUAL);
    assert_int_equal(counted("handed_off"), 0);
    assert_int_equal(counted("taken"), 8);
    RUN(a_callback_that_writes_a_weight, PACKED);
    assert_int_equal(counted("taken"), 1);
}

static void gpu_that_takes_all(void) {
    struct scheduled s;
    schedule(&s, disguise.gpu = ggml_backend_cpu_init());
    ggml_backend_cpu_set_n_threads(disguise.gpu, THREADS(2));
    allocate_and_compute(&s);
    REQUIRE(ran_on_first(&s, s.small) && ran_on_first(&s, s.large) && is_stock(&s.rig, s.large));
    REQUIRE(ggml_backend_graph_compute(disguise.gpu, s.rig.graph) == 0);
    unschedule(&s);
}

static void neither_takes_nor_packs_for_another_backend(void **state) {
    (void)state;
    RUN(gpu_that_takes_all, PACKED);
    assert_int_equal(counted("handoffs.other_backend"), 4);
    assert_int_equal(counted("taken") + counted("packed_bytes"), 0);
    assert_non_null(
        strstr(child_log(), "nothing got faster: every node was left to ggml, most because a GPU"));
}

// Times for the scheduled weight: qtune's variants take one second, or 1.5 if they are precise, and
// ggml as given.
static void store_times(double host_small, double host_large) {
    struct qt_machine machine;
    struct qt_error error;
    remove("times.db");
    struct qt_db *db;
    assert_true(qt_db_open("times.db", QT_DB_CREATE, &db) && qt_this_machine(&machine, &error));
    const struct qt_shape shape = qt_matmul_shape(QT_Q4_0, M, K, 0);
    // Times of handoffs count only in the ggml that they were taken in.
    Dl_info ggml;
    char host_id[QT_ID_SIZE];
    assert_true(dladdr(dlsym(RTLD_DEFAULT, "ggml_cpu_has_avx"), &ggml) &&
                qt_file_id(ggml.dli_fname, host_id, &error));
    // The machine's count decides the hold, and the test's own the variant.
    const int threads[] = {machine.thread_counts[0].threads, THREADS(2)};
    for (int row = 0; row < 4; row++) {
        const int n = row % 2 ? LARGE_BATCH : 1;
        struct qt_db_time times[256];
        struct qt_db_race race = {.machine = machine.key,
                                  .threads = threads[row / 2],
                                  .build = qt_build_revision(),
                                  .optimized = true,
                                  .measured_at = qt_db_now(),
                                  .times = times};
        qt_record_case(&shape, n, &race);
        const struct qt_candidate *at;
        for (int i = 0; (at = shape.operation->candidate_at(i)); i++) {
            const double host = n == 1 ? host_small : host_large;
            const double seconds = at->hold == QT_HOLD_HOST ? host
                                   : at->is_handoff         ? 50
                                   : at->precise            ? 1.5
                                                            : 1;
            if (at->formats[shape.format])
                times[race.time_count++] =
                    (struct qt_db_time){at->name, at->is_handoff ? host_id : qt_build_revision(),
                                        seconds, .samples = 9, .second_seconds = seconds};
        }
        assert_true(qt_db_store_race(
            db, &race, &(struct qt_db_name){machine.key, machine.name, machine.identity}, NULL));
    }
    qt_db_close(db);
}

#define AS_MEASURED "QTUNE_VARIANT=", "QTUNE_DB=times.db"

// Asks as llama.cpp does while it loads: about a weight with a buffer of no size, and no data.
static bool may_repack(struct rig *rig, int type, bool experts, int hint) {
    tensor *weight = ggml_new_tensor_4d(rig->context, type, K, M, experts ? 4 : 1, 1);
    tensor *x =
        ggml_new_tensor_4d(rig->context, GGML_F32, K, experts ? 2 : 512, experts ? 512 : 1, 1);
    tensor *ids = ggml_new_tensor_4d(rig->context, GGML_I32, 2, 512, 1, 1);
    tensor *op = experts ? ggml_mul_mat_id(rig->context, weight, x, ids)
                         : ggml_mul_mat(rig->context, weight, x);
    op->op_params[1] = hint;
    struct ggml_backend_device *cpu = ggml_backend_get_device(rig->cpu);
    weight->buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), 0);
    REQUIRE(ggml_backend_dev_supports_op(cpu, op)); // always, in a plain buffer
    disguise.repacking = weight->buffer;
    const bool supported = ggml_backend_dev_supports_op(cpu, op);
    disguise.repacking = NULL;
    ggml_backend_buffer_free(weight->buffer);
    return supported;
}

#ifdef QT_TEST_BLAS
static struct ggml_backend *new_blas(void) {
    struct ggml_backend *blas = ggml_backend_blas_init();
    ggml_backend_blas_set_n_threads(blas, 1);
    return blas;
}

static void blas_loses(void) {
    struct scheduled s;
    schedule(&s, new_blas());
    allocate_and_compute(&s);
    REQUIRE(!ran_on_first(&s, s.large) && is_right(s.large));
    unschedule(&s);
}

static void blas_loses_to_a_precise_variant(void) {
    struct scheduled s;
    schedule(&s, new_blas());
    allocate_and_compute(&s);
    REQUIRE(!ran_on_first(&s, s.large) && is_precise(s.large) && !is_right(s.large));
    REQUIRE(is_right(s.small)); // too small for BLAS, so stock rounds it too
    unschedule(&s);
}

// Only a weight of the very shape that ggml has offered to repack is one that stock would round
// for.
static void blas_after_a_refusal(void) {
    struct rig rig;
    rig_open(&rig, 1);
    REQUIRE(!may_repack(&rig, qt_formats[QT_Q4_0].ggml_type, true, 0));
    blas_loses_to_a_precise_variant();
    REQUIRE(!may_repack(&rig, qt_formats[QT_Q4_0].ggml_type, false, 0));
    blas_loses();
    rig_close(&rig);
}

static void blas_runs_the_large_batch(void) {
    struct scheduled s;
    schedule(&s, new_blas());
    allocate_and_compute(&s);
    REQUIRE(ran_on_first(&s, s.large) && is_right(s.small));
    unschedule(&s);
}

static void the_faster_of_blas_and_qtune_runs(void **state) {
    (void)state;
    RUN(blas_loses, AS_USUAL);
    assert_int_equal(counted("taken"), 2);
    store_times(50, 2);
    RUN(blas_loses_to_a_precise_variant, AS_MEASURED);
    assert_int_equal(counted("taken"), 2);
    store_times(50, 0.5);
    RUN(blas_runs_the_large_batch, AS_MEASURED);
    assert_int_equal(counted("taken"), 1);
}

static void nothing_is_less_precise_than_blas_unless_asked(void **state) {
    (void)state;
    store_times(50, 2);
    RUN(blas_loses_to_a_precise_variant, AS_MEASURED, "QTUNE_CHECK=9");
    assert_int_equal(counted("check.outputs"), 18);
    assert_int_equal(counted("check.failures"), 0);
    RUN(blas_loses_to_a_precise_variant, AS_MEASURED, "QTUNE_PACK_MB=0");
    RUN(blas_loses, AS_MEASURED, "QTUNE_PRECISION=int8");
    RUN(blas_after_a_refusal, AS_MEASURED);
    store_times(50, 1.2); // between the times of int8 and of the precise variants
    RUN(blas_runs_the_large_batch, AS_MEASURED);
    RUN(blas_loses, AS_MEASURED, "QTUNE_PRECISION=int8");
}

// Under another name, BLAS is a backend that takes large batches from host weights, as a GPU does.
static void gpu_for_large_batches(void) {
    struct scheduled s;
    schedule(&s, disguise.gpu = new_blas());
    allocate_and_compute(&s);
    REQUIRE(ran_on_first(&s, s.large) && !ran_on_first(&s, s.small) && is_right(s.small));
    unschedule(&s);

    schedule(&s, disguise.gpu = new_blas()); // nothing is assigned when the hook sees this one
    REQUIRE(ggml_backend_sched_graph_compute(s.sched, s.rig.graph) == 0);
    REQUIRE(ran_on_first(&s, s.large) && is_stock(&s.rig, s.small));
    unschedule(&s);
}

static void offloading_is_as_stock(void **state) {
    (void)state;
    RUN(gpu_for_large_batches, AS_USUAL);
    assert_int_equal(counted("taken"), 1);
    assert_int_equal(counted("handoffs.other_backend"), 3);
}
#endif

static void loading_for_qtune(void) {
    struct rig rig;
    rig_open(&rig, 1);
    const int q4_0 = qt_formats[QT_Q4_0].ggml_type;
    REQUIRE(!may_repack(&rig, q4_0, false, 0) && !may_repack(&rig, q4_0, true, 0));
    REQUIRE(may_repack(&rig, GGML_I32, false, 0) && may_repack(&rig, q4_0, false, 77));
    disguise.offloader = ggml_backend_get_device(rig.cpu);
    REQUIRE(!may_repack(&rig, q4_0, false, 0)); // unused, as with --device none
    ggml_backend_dev_buffer_type(disguise.offloader);
    REQUIRE(may_repack(&rig, q4_0, false, 0));
    disguise.offloader = NULL;

    // A weight that was repacked all the same must still run.
    tensor *y =
        rig_product(&rig, rig_weight(&rig, QT_Q4_0, K, M, 1, 1), rig_input(&rig, K, 1, 1, 1));
    disguise.repacking = rig.weights.buffer;
    REQUIRE(ggml_backend_dev_supports_op(ggml_backend_get_device(rig.cpu), y));
    rig_compute(&rig);
    REQUIRE(is_stock(&rig, y));
    rig_close(&rig);
}

static void loading_for_ggml(void) {
    struct rig rig;
    rig_open(&rig, 1);
    REQUIRE(may_repack(&rig, qt_formats[QT_Q4_0].ggml_type, false, 0));
    rig_close(&rig);
}

static void keeps_from_repacking_only_what_it_will_take(void **state) {
    (void)state;
    RUN(loading_for_qtune, PACKED);
    assert_int_equal(counted("handoffs.handoff/host"), 1);
    assert_int_equal(counted("packed_bytes"), 0);
    store_times(2, 2);
    RUN(loading_for_qtune, AS_MEASURED);
    store_times(0.5, 0.5);
    RUN(loading_for_ggml, AS_MEASURED);
}

static void other_layout(void) {
    disguise.moved_name = true;
    multiply_once(false);
}

static void other_ops(void) {
    disguise.renumbered_ops = true;
    multiply_once(false);
}

static void an_unknown_ggml_runs_as_if_alone(void **state) {
    (void)state;
    void (*const scenarios[])(void) = {other_layout, other_ops};
    for (size_t i = 0; i < QT_COUNT(scenarios); i++) {
        RUN(scenarios[i], AS_USUAL);
        assert_int_equal(occurrences(child_log(), "\n"), 1);
        assert_non_null(strstr(child_log(), "leaving this ggml alone: its tensors are laid out"));
        assert_false(child_wrote_stats());
    }
    RUN(other_layout, "QTUNE_LOG=0");
    assert_string_equal(child_log(), "");
}

static void nameless(void) {
    disguise.no_names = true;
    multiply_once(false);
}

static void a_name_may_be_null(void **state) {
    (void)state;
    RUN(nameless, AS_USUAL);
    assert_int_equal(counted("handoffs.other_backend"), 1);
}

static void forked_type(void) {
    disguise.forked_types = true;
    multiply_once(false);
}

static void a_type_id_is_not_trusted(void **state) {
    (void)state;
    RUN(forked_type, AS_USUAL);
    assert_int_equal(counted("handoffs.unsupported"), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_a_schedulers_products_once),
        cmocka_unit_test(an_eval_callback_sees_ggmls_own_ops),
        cmocka_unit_test(neither_takes_nor_packs_for_another_backend),
#ifdef QT_TEST_BLAS
        cmocka_unit_test(the_faster_of_blas_and_qtune_runs),
        cmocka_unit_test(nothing_is_less_precise_than_blas_unless_asked),
        cmocka_unit_test(offloading_is_as_stock),
#endif
        cmocka_unit_test(keeps_from_repacking_only_what_it_will_take),
        cmocka_unit_test(an_unknown_ggml_runs_as_if_alone),
        cmocka_unit_test(a_name_may_be_null),
        cmocka_unit_test(a_type_id_is_not_trusted),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
