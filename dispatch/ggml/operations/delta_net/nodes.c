// How the delta rule takes GATED_DELTA_NET nodes. The state keeps ggml's layout.
#include "dispatch/ggml/operations/adapter.h"

#include "dispatch/ggml/operations/delta_net/copies.h"
#include "dispatch/ggml/operations/delta_net/problem.h"
#include "variants/random/random.h"

#include <math.h>

static bool describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node) {
    if (!qt_is_delta_problem(host, tensor))
        return false;
    const struct ggml_tensor *v = tensor->src[QT_DELTA_V];
    node->shape = qt_delta_shape(v->ne[0], v->ne[1], tensor->src[QT_DELTA_GATES]->ne[0] > 1);
    node->n = v->ne[2];
    return !qt_delta_net_operation.flaw(&node->shape, &(struct qt_label){""});
}

static struct ggml_tensor *random_tensor(const struct qt_host *host, struct ggml_context *context,
                                         uint64_t *seed, const int64_t ne[4]) {
    struct ggml_tensor *t =
        host->ggml.new_tensor_4d(context, host->f32, ne[0], ne[1], ne[2], ne[3]);
    const int64_t count = qt_dense_floats(host, t);
    qt_random_activations(seed, t->data, count);
    for (int64_t i = 0; i < count; i++)
        ((float *)t->data)[i] /= 4;
    return t;
}

// The builder's signature and the state's shape differ between versions, so this node is made by
// hand, in the manner of the program's own.
static struct ggml_tensor *small_twin(const struct qt_host *host, struct ggml_context *context,
                                      const struct ggml_tensor *model) {
    enum { SIZE = 8, HEADS = 4, KEY_HEADS = 2, N = 3 };
    const bool is_flat = model->src[QT_DELTA_STATE]->ne[0] != model->src[QT_DELTA_V]->ne[0];
    const int snapshots = model->op_params[QT_DELTA_SNAPSHOTS] ? 2 : 0;
    const int64_t shapes[QT_DELTA_SOURCES][4] = {
        [QT_DELTA_Q] = {SIZE, KEY_HEADS, N, 1},
        [QT_DELTA_K] = {SIZE, KEY_HEADS, N, 1},
        [QT_DELTA_V] = {SIZE, HEADS, N, 1},
        [QT_DELTA_GATES] = {model->src[QT_DELTA_GATES]->ne[0] > 1 ? SIZE : 1, HEADS, N, 1},
        [QT_DELTA_BETAS] = {1, HEADS, N, 1},
        [QT_DELTA_STATE] = {is_flat ? SIZE * SIZE * HEADS : SIZE, is_flat ? 1 : SIZE,
                            is_flat ? 1 : HEADS, 1}};
    uint64_t seed = 1;
    struct ggml_tensor *twin = random_tensor(
        host, context, &seed, (int64_t[]){SIZE * HEADS, N + QT_MAX(snapshots, 1) * SIZE, 1, 1});
    twin->op = model->op;
    twin->op_params[QT_DELTA_SNAPSHOTS] = snapshots;
    for (int i = 0; i < QT_DELTA_SOURCES; i++)
        twin->src[i] = random_tensor(host, context, &seed, shapes[i]);
    return twin;
}

// A node does not show whether its state is transposed, nor which heads share a key.
static bool is_right(const struct qt_host *host, const struct ggml_tensor *twin) {
    const struct qt_delta_problem problem = qt_delta_problem_at(twin, twin->op_params);
    for (int64_t i = 0; i < qt_dense_floats(host, twin); i++) {
        const struct qt_expected expected = qt_delta_expected(&problem, i);
        if (!(fabs(((const float *)twin->data)[i] - expected.value) <= expected.tolerance))
            return false;
    }
    return true;
}

static bool reserve(const struct qt_task *task) {
    return qt_delta_reserve(task->run->team.workspace, task->run->threads);
}

static void compute(const struct qt_task *task, int ith, int nth) {
    struct qt_delta_problem problem = qt_delta_problem_at(task->node.tensor, task->op_params);
    qt_point_at_cache(task, &problem);
    qt_delta_drive(qt_unit_variant_of(task->variant), &problem, task->run->team.workspace, ith,
                   nth);
}

static struct qt_expected expected(const struct qt_task *task, const int64_t at[4]) {
    const struct ggml_tensor *y = task->node.tensor;
    const struct qt_delta_problem problem = qt_delta_problem_at(y, task->op_params);
    return qt_delta_expected(&problem, (const float *)qt_row_at(y, at[1], at[2], at[3]) + at[0] -
                                           problem.output);
}

const struct qt_node_adapter qt_delta_net_nodes = {
    .operation = &qt_delta_net_operation,
    .ops = {"GATED_DELTA_NET"},
    .describe = describe,
    .small_twin = small_twin,
    .is_right = is_right,
    .reserve = reserve,
    .compute = compute,
    .fuse = qt_skip_state_copies,
    .expected = expected,
};
