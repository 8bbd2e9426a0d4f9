// A GLU's task computes gate and up too, which then go unwritten. It may also leave its own output
// unwritten, and hand it to down in quantized form.
#include "dispatch/ggml/operations/block/nodes.h"

enum { MOST_COPIED_FLOATS = 2 << 20 };

// Only under QTUNE_CHECK are the intermediates written as well.
static bool is_checked(const struct qt_task *task) {
    return task->run->check_samples;
}

static bool is_merged(const struct qt_task *task) {
    return !task->node.tensor->src[1];
}

// The first matrix of a part, or its second half.
static const void *weights_of(const struct qt_task *task, const struct qt_task *part,
                              bool second_half) {
    const struct qt_shape *shape = &task->node.shape;
    const enum qt_hold hold = part->variant->hold;
    return (const char *)qt_weight_slice(part->weight, hold, 0) +
           qt_matrix_bytes(shape->format, (enum qt_layout)hold,
                           second_half ? shape->sizes[QT_BLOCK_M] : 0, shape->sizes[QT_BLOCK_K]);
}

// All but the products and the weights' addresses.
static struct qt_gated_block outline_of(const struct qt_task *task) {
    const struct qt_host *host = task->run->host;
    const struct qt_task *gate = task->parts[0], *down = task->consumer;
    const struct ggml_tensor *x = gate->node.tensor->src[1];
    const int64_t *sizes = task->node.shape.sizes;
    const bool writes = !down || is_checked(task);
    return (struct qt_gated_block){.gate = {qt_matmul_variant_of(gate->variant),
                                            {.format = gate->node.shape.format,
                                             .m = sizes[QT_BLOCK_M],
                                             .k = sizes[QT_BLOCK_K]}},
                                   .glu = qt_glu_of(host, task->op_params),
                                   .unit = qt_unit_variant_of(task->variant)->unit,
                                   .down = down ? qt_matmul_variant_of(down->variant) : NULL,
                                   .down_format = down ? down->node.shape.format : 0,
                                   .endangered_floats =
                                       writes && qt_overlap(host, x, task->node.tensor)
                                           ? (int64_t)(qt_extent(host, x) / sizeof(float))
                                           : 0};
}

void qt_compute_gated(const struct qt_task *task, int ith, int nth) {
    const struct qt_task *gate = task->parts[0];
    const bool is_swapped = is_merged(task) && task->op_params[QT_GLU_IS_SWAPPED];
    struct qt_gated_block block = outline_of(task);
    block.gate_weights = weights_of(task, gate, is_swapped);
    block.up_weights = weights_of(task, task->parts[1] ?: gate, is_merged(task) && !is_swapped);

    struct qt_product *products =
        qt_list_products(gate, task->node.tensor, &block.gate.problem, ith, nth);
    const ptrdiff_t shift =
        (const char *)block.gate_weights - (const char *)weights_of(task, gate, false);
    for (int i = 0; i < block.gate.problem.product_count; i++) {
        products[i].weights = (const char *)products[i].weights + shift;
        products[i].y = block.down && !is_checked(task) ? NULL : products[i].y;
    }
    if (block.gate.problem.product_count)
        qt_run_gated(&block, products, task->run->team.workspace, ith, nth);
    if (ith == 0) // only now has the input been read, or copied
        qt_zero_unrouted(gate, task->node.tensor);
}

// The task so many nodes away, if all nodes between are tasks too, and it is a product of qtune's.
static struct qt_task *product_at(const struct qt_graph_view *graph, struct qt_task *task,
                                  int distance) {
    const ptrdiff_t index = task - graph->tasks + distance;
    struct qt_task *other = index >= 0 && index < graph->task_count ? &graph->tasks[index] : NULL;
    return other && other->position == task->position + distance && qt_is_own_product(other) &&
                   !((other->node.tensor->flags ^ task->node.tensor->flags) & GGML_FLAG_COMPUTE)
               ? other
               : NULL;
}

// Gate and up must be the nodes just before the GLU, so that nothing runs between them. A product
// that is another block's down has no floats to read.
static bool find_products(const struct qt_graph_view *graph, struct qt_task *task) {
    struct ggml_tensor *const *sources = task->node.tensor->src;
    struct qt_task *last = product_at(graph, task, -1);
    if (!last || last->input_is_quantized)
        return false;
    if (is_merged(task)) {
        task->parts[0] = last;
        return last->node.tensor == sources[0] &&
               task->node.shape.sizes[QT_BLOCK_M] % QT_TILE_ROWS == 0 &&
               last->node.shape.sizes[QT_M] == 2 * task->node.shape.sizes[QT_BLOCK_M];
    }
    struct qt_task *first = product_at(graph, task, -2);
    if (!first || first->input_is_quantized)
        return false;
    struct qt_task *gate = task->parts[0] = first->node.tensor == sources[0] ? first : last;
    struct qt_task *up = task->parts[1] = gate == first ? last : first;
    return gate->node.tensor == sources[0] && up->node.tensor == sources[1] &&
           gate->variant == up->variant && gate->input_tag == up->input_tag &&
           gate->node.slices == up->node.slices &&
           !qt_compare_shapes(&gate->node.shape, &up->node.shape);
}

static bool may_skip_products(const struct qt_graph_view *graph, const struct qt_task *task) {
    const struct ggml_tensor *y = task->node.tensor, *ids = task->parts[0]->node.tensor->src[2];
    for (int i = 0; i < 2 && task->parts[i]; i++)
        if (!qt_has_one_reader(graph, task->parts[i]) ||
            (is_checked(task) && qt_overlap(graph->host, task->parts[i]->node.tensor, y)))
            return false;
    return !ids || !qt_overlap(graph->host, ids, y);
}

static struct qt_task *find_down(const struct qt_graph_view *graph, struct qt_task *task) {
    struct qt_task *down = task->consumer = product_at(graph, task, 1);
    if (!down || qt_fusion_of(task->variant) != QT_FUSED_WITH_DOWN ||
        down->node.tensor->src[1] != task->node.tensor || !qt_is_one_matrix(&down->node) ||
        !qt_is_one_matrix(&task->parts[0]->node) || !qt_has_one_reader(graph, task))
        return NULL;
    const struct qt_gated_block block = outline_of(task);
    return qt_can_quantize_for(&block, down->node.n) ? down : NULL;
}

static bool reserve(const struct qt_task *task) {
    const struct qt_gated_block block = outline_of(task);
    const struct qt_scratch_size size = qt_gated_scratch(&block);
    return block.endangered_floats <= MOST_COPIED_FLOATS &&
           qt_workspace_reserve(task->run->team.workspace, size.own, size.shared,
                                task->run->threads);
}

bool qt_fuse_gated(const struct qt_graph_view *graph, struct qt_task *task) {
    if (!graph->may_fuse || qt_fusion_of(task->variant) == QT_SEPARATE ||
        !task->node.tensor->data || !find_products(graph, task) || !may_skip_products(graph, task))
        return false;
    task->consumer = find_down(graph, task);
    if (!reserve(task))
        return false;
    if (task->consumer)
        task->consumer->input_is_quantized = true;
    for (int i = 0; i < 2 && task->parts[i]; i++)
        task->parts[i]->absorbed_by = is_checked(task) ? NULL : task;
    return true;
}
