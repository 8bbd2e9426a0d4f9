// How the convolution takes SSM_CONV nodes, and the CONCAT nodes that make their windows.
#include "dispatch/ggml/operations/adapter.h"

#include "dispatch/ggml/host/names.h"
#include "variants/convolution/convolution.h"

static bool is_concat(const struct qt_host *host, const struct ggml_tensor *tensor) {
    return qt_is_named(host->ggml.op_name(tensor->op), "CONCAT");
}

// The shapes say along which dimension a CONCAT joins. One transposed token may have any stride.
static bool makes_windows(const struct qt_host *host, const struct ggml_tensor *tensor) {
    const struct ggml_tensor *earlier = tensor->src[0], *tokens = tensor->src[1];
    return earlier->ne[0] > 0 && earlier->ne[0] < QT_MAX_TAPS && !qt_is_empty(tokens) &&
           tensor->ne[0] == earlier->ne[0] + tokens->ne[0] && tokens->type == host->f32 &&
           tokens->nb[1] == sizeof(float) && tensor->ne[1] > 1;
}

static bool concerns(struct qt_host *host, const struct ggml_tensor *tensor) {
    return !is_concat(host, tensor) || makes_windows(host, tensor);
}

static bool is_plain_join(const struct qt_host *host, const struct ggml_tensor *tensor) {
    const struct ggml_tensor *tokens = tensor->src[1];
    return qt_dense_floats(host, tensor->src[0]) &&
           (tokens->nb[0] | tokens->nb[2] | tokens->view_offs) % sizeof(float) == 0;
}

// Early versions of ggml gave this op other sources.
static bool is_plain_filter(const struct qt_host *host, const struct ggml_tensor *tensor) {
    const struct ggml_tensor *windows = tensor->src[0], *weights = tensor->src[1];
    const int64_t taps = weights->ne[0], channels = tensor->ne[0];
    return qt_dense_floats(host, weights) == taps * channels && qt_dense_floats(host, windows) &&
           windows->ne[0] == taps - 1 + tensor->ne[1] && windows->ne[1] == channels &&
           windows->ne[2] == tensor->ne[2];
}

static bool describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node) {
    const bool is_join = is_concat(host, tensor);
    if (!qt_has_only(tensor, 2, 0) || !qt_dense_floats(host, tensor) || tensor->ne[3] != 1 ||
        !(is_join ? is_plain_join : is_plain_filter)(host, tensor))
        return false;
    node->shape = is_join ? qt_convolution_shape(tensor->ne[1], tensor->src[0]->ne[0] + 1, true)
                          : qt_convolution_shape(tensor->ne[0], tensor->src[1]->ne[0], false);
    node->n = is_join ? tensor->src[1]->ne[0] : tensor->ne[1];
    return !qt_convolution_operation.flaw(&node->shape, &(struct qt_label){""});
}

static struct qt_convolution_problem problem_of(const struct qt_node *node) {
    const struct ggml_tensor *y = node->tensor;
    const bool is_join = node->shape.sizes[QT_IS_JOIN];
    const struct ggml_tensor *tokens = is_join ? y->src[1] : y;
    return (struct qt_convolution_problem){
        .is_join = is_join,
        .first = {.channels = (int)node->shape.sizes[QT_CHANNELS],
                  .taps = (int)node->shape.sizes[QT_TAPS],
                  .n = node->n,
                  .constants = y->src[is_join ? 0 : 1]->data,
                  .windows = (is_join ? y : y->src[0])->data,
                  .tokens = tokens->data,
                  .token_stride = tokens->nb[is_join ? 0 : 1] / sizeof(float)},
        .sequences = y->ne[2],
        .token_sequence_stride = tokens->nb[2] / sizeof(float)};
}

static bool reserve(const struct qt_task *task) {
    return qt_workspace_reserve(task->run->team.workspace, 0, 0, task->run->threads);
}

static void compute(const struct qt_task *task, int ith, int nth) {
    const struct qt_convolution_problem problem = problem_of(&task->node);
    qt_convolution_drive(qt_unit_variant_of(task->variant), &problem, task->run->team.workspace,
                         ith, nth);
}

static struct qt_expected expected(const struct qt_task *task, const int64_t at[4]) {
    const struct qt_convolution_problem problem = problem_of(&task->node);
    return qt_convolution_expected(&problem, at[2], at[problem.is_join], at[!problem.is_join]);
}

const struct qt_node_adapter qt_convolution_nodes = {
    .operation = &qt_convolution_operation,
    .ops = {"SSM_CONV", "CONCAT"},
    .concerns = concerns,
    .describe = describe,
    .reserve = reserve,
    .compute = compute,
    .expected = expected,
};
