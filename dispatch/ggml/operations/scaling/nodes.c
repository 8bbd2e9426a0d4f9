// How scaling takes RMS_NORM nodes, with the MUL by their weights, and MUL nodes that have one
// factor for each row.
#include "dispatch/ggml/operations/adapter.h"

#include "dispatch/ggml/host/names.h"
#include "variants/scaling/scaling.h"

#include <string.h>

extern const struct qt_node_adapter qt_scaling_nodes;

// Fewer floats take ggml less time than it takes to look at their node.
enum { LEAST_FLOATS = 8192 };

static int64_t rows_of(const struct ggml_tensor *tensor) {
    return tensor->ne[1] * tensor->ne[2] * tensor->ne[3];
}

static bool is_norm(const struct ggml_tensor *tensor) {
    return !tensor->src[1];
}

static bool probe(struct qt_host *host) {
    _Alignas(64) char arena[2 << 10];
    struct ggml_context *context =
        host->ggml.rms_norm ? host->ggml.init((struct ggml_init_params){sizeof arena, arena, true})
                            : NULL;
    if (!context)
        return false;
    struct ggml_tensor *x = host->ggml.new_tensor_4d(context, host->f32, 2, 1, 1, 1);
    const struct ggml_tensor *norm = host->ggml.rms_norm(context, x, 3);
    float epsilon;
    memcpy(&epsilon, norm->op_params, sizeof epsilon);
    const bool matches = norm->src[0] == x && epsilon == 3;
    host->ggml.free(context);
    return matches;
}

static bool concerns(struct qt_host *host, const struct ggml_tensor *tensor) {
    (void)host;
    const struct ggml_tensor *factors = tensor->src[1];
    return tensor->ne[0] * rows_of(tensor) >= LEAST_FLOATS &&
           (!factors || (factors->ne[0] == 1 && rows_of(factors) == rows_of(tensor)));
}

static bool describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node) {
    node->shape = qt_scaling_shape(tensor->ne[0], is_norm(tensor));
    node->n = rows_of(tensor);
    return qt_has_only(tensor, 2, is_norm(tensor)) && qt_dense_floats(host, tensor) &&
           qt_has_float_rows(host, tensor->src[0]) &&
           (is_norm(tensor) || qt_dense_floats(host, tensor->src[1])) &&
           !qt_scaling_operation.flaw(&node->shape, &(struct qt_label){""});
}

// A skipped node is the MUL by a norm's weights.
static struct qt_scaling_problem problem_of(const struct qt_task *task) {
    const struct ggml_tensor *y = task->node.tensor, *x = y->src[0];
    const struct ggml_tensor *weighted = task->skipped[0].node;
    struct qt_scaling_problem problem = {.width = y->ne[0],
                                         .counts = {y->ne[1], y->ne[2], y->ne[3]},
                                         .x = x->data,
                                         .x_strides = {x->nb[1], x->nb[2], x->nb[3]},
                                         .y = (weighted ?: y)->data,
                                         .factors = is_norm(y) ? NULL : y->src[1]->data,
                                         .weights = weighted ? weighted->src[1]->data : NULL};
    memcpy(&problem.epsilon, task->op_params, sizeof problem.epsilon);
    return problem;
}

static bool reserve(const struct qt_task *task) {
    return qt_workspace_reserve(task->run->team.workspace, 0, 0, task->run->threads);
}

static void compute(const struct qt_task *task, int ith, int nth) {
    const struct qt_scaling_problem problem = problem_of(task);
    qt_scaling_drive(qt_unit_variant_of(task->variant), &problem, ith, nth);
}

static struct qt_expected expected(const struct qt_task *task, const int64_t at[4]) {
    const struct qt_scaling_problem problem = problem_of(task);
    return qt_scaling_expected(
        &problem, at[1] + problem.counts[0] * (at[2] + problem.counts[1] * at[3]), at[0]);
}

// The allocator puts such a MUL in the norm's place, so that one pass over the rows does both.
static bool applies_weights(const struct qt_host *host, const struct ggml_tensor *norm,
                            const struct ggml_tensor *next) {
    const struct ggml_tensor *weights = next->src[1];
    return norm->data && next->src[0] == norm && qt_has_only(next, 2, 0) &&
           next->data == norm->data && !((next->flags ^ norm->flags) & GGML_FLAG_COMPUTE) &&
           qt_dense_floats(host, next) && weights->ne[0] == norm->ne[0] &&
           qt_dense_floats(host, weights) == norm->ne[0] && !qt_overlap(host, weights, norm);
}

// ggml fuses the two nodes itself, so a norm that is taken alone would cost a pass and a barrier.
static void fuse(const struct qt_graph_view *graph) {
    for (struct qt_task *task = graph->tasks; task < graph->tasks + graph->task_count; task++) {
        const struct ggml_tensor *norm = task->node.tensor;
        if (!task->variant || task->node.adapter != &qt_scaling_nodes || !is_norm(norm) ||
            task->position + 1 == graph->node_count)
            continue;
        struct ggml_tensor *next = graph->nodes[task->position + 1];
        if (!qt_is_named(graph->host->ggml.op_name(next->op), "MUL") ||
            (next->src[0] != norm && next->src[1] != norm))
            continue;
        if (graph->may_fuse && applies_weights(graph->host, norm, next))
            task->skipped[0].node = next;
        else
            task->is_declined = true;
    }
}

const struct qt_node_adapter qt_scaling_nodes = {
    .operation = &qt_scaling_operation,
    .ops = {"RMS_NORM", "MUL"},
    .probe = probe,
    .concerns = concerns,
    .describe = describe,
    .reserve = reserve,
    .compute = compute,
    .keeps_scratch = true,
    .fuse = fuse,
    .expected = expected,
    .may_overwrite_input = true,
};
