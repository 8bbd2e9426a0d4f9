// How attention takes FLASH_ATTN_EXT nodes. The cache stays ggml's, and is only read.
#include "dispatch/ggml/operations/adapter.h"

#include "dispatch/ggml/host/names.h"
#include "dispatch/ggml/operations/attention/problem.h"
#include "variants/attention/planning.h"

// A graph that is not allocated yet has no addresses. Checking and reserving only ask which
// operands there are, so here their tensors stand in.
static struct qt_attention_problem outline_of(const struct ggml_tensor *tensor, int format) {
    struct qt_attention_problem problem =
        qt_attention_problem_at(tensor, tensor->op_params, format);
    problem.mask.data = tensor->src[QT_SRC_MASK];
    problem.sinks = (const void *)tensor->src[QT_SRC_SINKS];
    problem.kv_rows = (const void *)tensor->src[QT_SRC_KV_ROWS];
    return problem;
}

static bool describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node) {
    const int format = qt_attention_format_of(host, tensor);
    if (format < 0)
        return false;
    const struct qt_attention_problem problem = outline_of(tensor, format);
    if (qt_attention_flaw(&problem))
        return false;
    node->shape = qt_attention_planned_shape(&problem);
    node->n = QT_MAX(problem.n, 1);
    return true;
}

static bool reserve(const struct qt_task *task) {
    const struct qt_attention_problem problem =
        outline_of(task->node.tensor, task->node.shape.format);
    return qt_attention_reserve(task->run->team.workspace, qt_attention_variant_of(task->variant),
                                &problem, task->run->threads);
}

static struct qt_attention_problem problem_of(const struct qt_task *task) {
    return qt_attention_problem_at(task->node.tensor, task->op_params, task->node.shape.format);
}

static void compute(const struct qt_task *task, int ith, int nth) {
    const struct qt_attention_problem problem = problem_of(task);
    qt_attention_run(qt_attention_variant_of(task->variant), &problem, task->run->team.workspace,
                     ith, nth);
}

static struct qt_expected expected(const struct qt_task *task, const int64_t at[4]) {
    const struct qt_attention_problem problem = problem_of(task);
    struct qt_expected output;
    qt_attention_reference(&problem, (int)at[3], at[2], (int)at[1], (int)at[0], 1, &output);
    return output;
}

static bool is_op(const struct qt_host *host, const struct ggml_tensor *tensor, const char *name) {
    return tensor && qt_is_named(host->ggml.op_name(tensor->op), name);
}

// Without flash attention, llama.cpp takes a masked softmax of the product of K and Q.
static bool describe_unfused(struct qt_host *host, const struct ggml_tensor *softmax,
                             struct qt_node *node) {
    enum { USUAL_DEPTH = 4096 };
    if (!is_op(host, softmax, "SOFT_MAX") || !softmax->src[1] ||
        !is_op(host, softmax->src[0], "MUL_MAT"))
        return false;
    const struct ggml_tensor *k = softmax->src[0]->src[0], *q = softmax->src[0]->src[1];
    const int type = qt_cache_type_of(host, k);
    if (type < 0 || qt_weight_buffer(host, k))
        return false;
    node->shape = qt_attention_shape(qt_attention_format(type, QT_CACHE_F16), k->ne[0], k->ne[0],
                                     q->ne[2], k->ne[2], USUAL_DEPTH);
    return !qt_attention_operation.flaw(&node->shape, &(struct qt_label){""});
}

const struct qt_node_adapter qt_attention_nodes = {
    .operation = &qt_attention_operation,
    .ops = {"FLASH_ATTN_EXT"},
    .probe = qt_attention_layout_matches,
    .describe = describe,
    .reserve = reserve,
    .compute = compute,
    .expected = expected,
    .describe_unfused = describe_unfused,
    .fusing_advice = "flash attention is off, and turning it on is faster",
};
