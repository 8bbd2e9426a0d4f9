// A product's task also computes later products of the same input, as Q's does K and V. Their
// outputs are all written, but early: so their memory must not be in use until their own turn.
#include "dispatch/ggml/operations/block/nodes.h"

static void compute(const struct qt_task *task, int ith, int nth) {
    struct qt_block_part parts[QT_MAX_SIDE_BY_SIDE];
    struct qt_product products[QT_MAX_SIDE_BY_SIDE];
    int count = 0;
    for (; count < QT_MAX_SIDE_BY_SIDE && (!count || task->parts[count - 1]); count++) {
        const struct qt_task *part = count ? task->parts[count - 1] : task;
        parts[count].variant = qt_matmul_variant_of(part->variant);
        products[count] =
            *qt_list_products(part, part->node.tensor, &parts[count].problem, ith, nth);
        parts[count].problem.products = &products[count];
    }
    qt_run_side_by_side(parts, count, task->run->team.workspace, ith, nth);
}

static bool touches(const struct qt_host *host, const struct ggml_tensor *node,
                    const struct ggml_tensor *product) {
    for (size_t i = 0; i < QT_COUNT(node->src); i++)
        if (node->src[i] && qt_overlap(host, node->src[i], product))
            return true;
    return qt_overlap(host, node, product) || qt_overlap(host, node, product->src[0]);
}

static bool may_join(const struct qt_graph_view *graph, const struct qt_task *first,
                     const struct qt_task *later) {
    if (!qt_is_own_product(later) || !qt_is_one_matrix(&later->node) ||
        (first->node.tensor->flags ^ later->node.tensor->flags) & GGML_FLAG_COMPUTE ||
        !qt_can_run_side_by_side(qt_matmul_variant_of(first->variant), first->node.shape.format,
                                 qt_matmul_variant_of(later->variant), later->node.shape.format))
        return false;
    for (int i = first->position; i < later->position; i++)
        if (touches(graph->host, graph->nodes[i], later->node.tensor))
            return false;
    return true;
}

void qt_fuse_side_by_side(const struct qt_graph_view *graph, struct qt_task *task) {
    if (!graph->may_fuse || task->input_is_quantized || !qt_is_one_matrix(&task->node))
        return;
    const struct qt_task *const end = graph->tasks + graph->task_count;
    struct qt_task *parts[QT_MAX_SIDE_BY_SIDE - 1] = {0};
    size_t count = 0;
    for (struct qt_task *later = task + 1;
         later < end && count < QT_COUNT(parts) && later->input_tag == task->input_tag; later++)
        if (may_join(graph, task, later))
            parts[count++] = later;
    if (!count)
        return;
    const struct qt_shape *first = &task->node.shape;
    const struct qt_shape shape = qt_qkv_shape(
        first->format, first->sizes[QT_M], parts[0]->node.shape.sizes[QT_M], first->sizes[QT_K]);
    const struct qt_plan *plan =
        qt_planner_plan(task->weight->tensor.planner, &shape, QT_LIKELIEST_THREADS, 0);
    const struct qt_candidate *variant =
        plan ? qt_plan_lookup(plan, false, task->node.n, task->run->threads) : NULL;
    if (!variant || qt_fusion_of(variant) == QT_SEPARATE)
        return;
    task->compute_with_parts = compute;
    task->fusion = (struct qt_fused_as){&qt_block_operation, variant};
    for (size_t i = 0; i < count; i++) {
        task->parts[i] = parts[i];
        parts[i]->absorbed_by = task;
    }
}
