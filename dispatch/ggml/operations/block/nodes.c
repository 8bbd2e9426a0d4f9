// How fused blocks take GLU nodes whose sources are products. Q, K and V have no node of their own,
// and are found among a graph's tasks.
#include "dispatch/ggml/operations/block/nodes.h"

#include "dispatch/ggml/host/names.h"

struct qt_glu qt_glu_of(const struct qt_host *host, const int32_t *op_params) {
#define NAME(kind) #kind,
    static const char *const names[] = {QT_GLU_KINDS(NAME)};
    const char *name = host->ggml.glu_op_name(op_params[QT_GLU_KIND_AT]);
    struct qt_glu glu = {0};
    while (glu.kind < QT_GLU_KIND_COUNT && !qt_is_named(name, names[glu.kind]))
        glu.kind++;
    memcpy(&glu.alpha, &op_params[QT_GLU_ALPHA], sizeof glu.alpha);
    memcpy(&glu.limit, &op_params[QT_GLU_LIMIT], sizeof glu.limit);
    return glu;
}

static bool probe(struct qt_host *host) {
    const struct qt_ggml *ggml = &host->ggml;
    _Alignas(64) char arena[4 << 10];
    struct ggml_context *context =
        ggml->glu_op_name && ggml->swiglu_oai && ggml->swiglu_swapped
            ? ggml->init((struct ggml_init_params){sizeof arena, arena, true})
            : NULL;
    if (!context)
        return false;
    struct ggml_tensor *gate = ggml->new_tensor_4d(context, host->f32, 2, 1, 1, 1);
    struct ggml_tensor *up = ggml->new_tensor_4d(context, host->f32, 2, 1, 1, 1);
    const struct ggml_tensor *split = ggml->swiglu_oai(context, gate, up, 2, 3);
    const struct ggml_tensor *merged = ggml->swiglu_swapped(context, gate);
    const struct qt_glu glu = qt_glu_of(host, split->op_params);
    const bool matches = split->src[0] == gate && split->src[1] == up && !merged->src[1] &&
                         glu.kind == QT_SWIGLU_OAI && glu.alpha == 2 && glu.limit == 3 &&
                         !split->op_params[QT_GLU_IS_SWAPPED] &&
                         merged->op_params[QT_GLU_IS_SWAPPED];
    ggml->free(context);
    return matches;
}

static bool is_product(struct qt_host *host, const struct ggml_tensor *tensor) {
    const struct qt_node_adapter *adapter = qt_adapter_for(host, tensor);
    return adapter && adapter->operation == &qt_matmul_operation && adapter->concerns(host, tensor);
}

static bool concerns(struct qt_host *host, const struct ggml_tensor *tensor) {
    return is_product(host, tensor->src[0]) &&
           (!tensor->src[1] || is_product(host, tensor->src[1]));
}

static bool describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node) {
    struct qt_node gate;
    if (!qt_has_only(tensor, 2, QT_GLU_PARAMS) || !qt_has_float_rows(host, tensor) ||
        qt_glu_of(host, tensor->op_params).kind == QT_GLU_KIND_COUNT ||
        !qt_describe(host, qt_adapter_for(host, tensor->src[0]), tensor->src[0], &gate))
        return false;
    node->shape = qt_gated_shape(gate.shape.format, tensor->ne[0], gate.shape.sizes[QT_K],
                                 gate.shape.sizes[QT_EXPERTS]);
    node->n = gate.n;
    return !qt_block_operation.flaw(&node->shape, &(struct qt_label){""});
}

// The room depends on what the node is fused with.
static bool reserve(const struct qt_task *task) {
    (void)task;
    return true;
}

// Under QTUNE_CHECK, gate and up have also run and been checked on their own.
static struct qt_expected expected(const struct qt_task *task, const int64_t at[4]) {
    const struct ggml_tensor *y = task->node.tensor;
    const float *gate = (const float *)qt_row_at(y->src[0], at[1], at[2], at[3]) + at[0];
    const float *up =
        y->src[1] ? (const float *)qt_row_at(y->src[1], at[1], at[2], at[3]) + at[0] : gate;
    if (!y->src[1])
        *(task->op_params[QT_GLU_IS_SWAPPED] ? &gate : &up) += y->ne[0];
    const struct qt_glu glu = qt_glu_of(task->run->host, task->op_params);
    return qt_glu_expected(&glu, (struct qt_expected){*gate, 0}, (struct qt_expected){*up, 0});
}

static void fuse(const struct qt_graph_view *graph) {
    for (struct qt_task *task = graph->tasks; task < graph->tasks + graph->task_count; task++)
        if (task->variant && task->node.adapter == &qt_block_nodes)
            task->is_declined = !qt_fuse_gated(graph, task);
    for (struct qt_task *task = graph->tasks; task < graph->tasks + graph->task_count; task++)
        if (qt_is_own_product(task))
            qt_fuse_side_by_side(graph, task);
}

const struct qt_node_adapter qt_block_nodes = {
    .operation = &qt_block_operation,
    .ops = {"GLU"},
    .probe = probe,
    .concerns = concerns,
    .describe = describe,
    .reserve = reserve,
    .compute = qt_compute_gated,
    .expected = expected,
    .fuse = fuse,
    .is_only_fusion = true,
};
