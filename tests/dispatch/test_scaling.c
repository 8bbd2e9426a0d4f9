// The hook's norms and row factors against ggml's own, on a real ggml.
#include "tests/dispatch/child.h"
#include "tests/dispatch/rig.h"

#include <math.h>

#define SCALING "QTUNE_VARIANT=scaling"

enum { WIDTH = 147, HEADS = 7, N = 9, FLOATS = WIDTH * HEADS * N };

static void require_close(const float *ours, const float *theirs) {
    for (int i = 0; i < FLOATS; i++)
        REQUIRE(fabsf(ours[i] - theirs[i]) <= 0x1p-21f * fabsf(theirs[i]));
}

static void single_nodes(void) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    context *c = rig.context;
    tensor *x = ggml_permute(c, rig_input(&rig, WIDTH, N, HEADS, 1), 0, 2, 1, 3);
    tensor *norm = rig_add(&rig, ggml_rms_norm(c, x, 0.25f));
    tensor *exact[] = {
        rig_add(&rig, ggml_mul(c, x, rig_input(&rig, 1, HEADS, N, 1))),
        // These stay with ggml: factors that repeat, a factor for each value, and a small norm.
        rig_add(&rig, ggml_mul(c, x, rig_input(&rig, 1, HEADS, 1, 1))),
        rig_add(&rig, ggml_mul(c, x, rig_input(&rig, WIDTH, HEADS, N, 1))),
        rig_add(&rig, ggml_rms_norm(c, rig_input(&rig, WIDTH, 1, 1, 1), 0.25f))};
    rig_compute(&rig);
    require_close(norm->data, stock_result(&rig, norm)->data);
    for (size_t i = 0; i < QT_COUNT(exact); i++)
        REQUIRE(is_stock(&rig, exact[i]));
    rig_close(&rig);
}

static void agrees_with_ggml(void **state) {
    (void)state;
    RUN(single_nodes, SCALING, "QTUNE_CHECK=50");
    assert_int_equal(counted("operations.scaling.taken"), 2);
    assert_int_equal(counted("operations.scaling.check.outputs"), 2 * 50);
    assert_int_equal(counted("operations.scaling.check.failures"), 0);
}

enum twist { PLAIN, NORM_IS_OUTPUT, NORM_IS_READ_AGAIN, WEIGHTS_OF_EACH_HEAD, TWISTS };

static void weighted_norm(enum twist twist) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    context *c = rig.context;
    tensor *x = rig_input(&rig, WIDTH, HEADS, N, 1), *norm = ggml_rms_norm(c, x, 0.25f);
    tensor *weights = rig_input(&rig, WIDTH, twist == WEIGHTS_OF_EACH_HEAD ? HEADS : 1, 1, 1);
    tensor *y = ggml_mul(c, norm, weights);
    tensor *again = twist == NORM_IS_READ_AGAIN ? ggml_add(c, norm, norm) : NULL;
    rig_add_output(&rig, y);
    if (again || twist == NORM_IS_OUTPUT)
        rig_add_output(&rig, again ?: norm);
    struct ggml_backend_sched *sched = ggml_backend_sched_new(&rig.cpu, NULL, 1, 64, false, true);
    REQUIRE(ggml_backend_sched_alloc_graph(sched, rig.graph));
    for (int round = 0; round < 2; round++)
        REQUIRE(ggml_backend_sched_graph_compute(sched, rig.graph) == 0);

    float *theirs = stock_result(&rig, norm)->data;
    for (int i = 0; again && i < FLOATS; i++)
        ((float *)again->data)[i] /= 2;
    if (again || twist == NORM_IS_OUTPUT)
        require_close((again ?: norm)->data, theirs);
    for (int i = 0; i < FLOATS; i++)
        theirs[i] *= ((float *)weights->data)[i % (WIDTH * weights->ne[1])];
    require_close(y->data, theirs);
    ggml_backend_sched_free(sched);
    rig_close(&rig);
}

static void weighted_norms(void) {
    for (enum twist twist = PLAIN; twist < TWISTS; twist++)
        weighted_norm(twist);
}

static void applies_weights_once_or_leaves_both_nodes_to_ggml(void **state) {
    (void)state;
    RUN(weighted_norms, SCALING, "QTUNE_CHECK=50");
    assert_int_equal(counted("operations.scaling.taken"), 2);
    assert_int_equal(counted("operations.scaling.handed_off"), 2 * (TWISTS - 1));
    assert_int_equal(counted("operations.scaling.check.failures"), 0);
    RUN(weighted_norms, SCALING, "QTUNE_CHECK=0");
    assert_int_equal(counted("operations.scaling.taken"), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_ggml),
        cmocka_unit_test(applies_weights_once_or_leaves_both_nodes_to_ggml),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
