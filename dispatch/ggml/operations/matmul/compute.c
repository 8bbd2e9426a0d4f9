// Runs a node as a list of products, one for each slice of its weight.
//
// Every thread lists the node's products for itself. That takes no longer than one thread listing
// them for all, and saves a barrier.
#include "dispatch/ggml/operations/matmul/nodes.h"

#include <string.h>

struct list {
    const struct ggml_tensor *output;
    struct qt_product *products;    // per slice
    int64_t *x_offsets, *y_offsets; // per column
    int64_t *next;                  // per slice
};

size_t qt_product_list_bytes(const struct qt_node *node) {
    const size_t bytes = (size_t)node->slices * (sizeof(struct qt_product) + sizeof(int64_t)) +
                         (size_t)qt_columns_of(node->tensor) * 2 * sizeof(int64_t);
    return QT_DIV_UP(bytes, QT_LINE) * QT_LINE;
}

static struct list list_of(const struct qt_task *task, const struct ggml_tensor *output, int ith) {
    struct list list = {.output = output};
    list.products = (struct qt_product *)(task->run->notes + ith * task->run->note_bytes);
    list.x_offsets = (int64_t *)(list.products + task->node.slices);
    list.y_offsets = list.x_offsets + qt_columns_of(task->node.tensor);
    list.next = list.y_offsets + qt_columns_of(task->node.tensor);
    return list;
}

static int64_t floats_to(const struct ggml_tensor *tensor, int64_t i1, int64_t i2, int64_t i3) {
    const size_t *nb = tensor->nb;
    return (int64_t)((i1 * nb[1] + i2 * nb[2] + i3 * nb[3]) / sizeof(float));
}

static struct qt_product gathered(const struct qt_task *task, const struct list *list,
                                  int64_t slice, int64_t first, int64_t n) {
    return (struct qt_product){.weights = qt_weight_slice(task->weight, task->variant->hold, slice),
                               .n = n,
                               .x = task->node.tensor->src[1]->data,
                               .y = list->output->data,
                               .x_offsets = list->x_offsets + first,
                               .y_offsets = list->y_offsets + first};
}

// Slice (w2, w3) of the weight serves r2 by r3 neighbouring matrices of activations.
static int list_slices(const struct qt_task *task, const struct list *list) {
    const struct ggml_tensor *y = task->node.tensor, *weight = y->src[0], *x = y->src[1];
    const int64_t r2 = y->ne[2] / weight->ne[2], r3 = y->ne[3] / weight->ne[3];
    int64_t column = 0;
    for (int64_t slice = 0; slice < task->node.slices; slice++) {
        const int64_t w2 = slice % weight->ne[2], w3 = slice / weight->ne[2];
        list->products[slice] = gathered(task, list, slice, column, y->ne[1] * r2 * r3);
        for (int64_t i3 = w3 * r3; i3 < (w3 + 1) * r3; i3++)
            for (int64_t i2 = w2 * r2; i2 < (w2 + 1) * r2; i2++)
                for (int64_t i1 = 0; i1 < y->ne[1]; i1++, column++) {
                    list->x_offsets[column] = floats_to(x, i1, i2, i3);
                    list->y_offsets[column] = floats_to(list->output, i1, i2, i3);
                }
    }
    return (int)task->node.slices;
}

// The usual case, one matrix by one matrix, needs no offsets.
static int list_matrix(const struct qt_task *task, const struct list *list) {
    const struct ggml_tensor *y = list->output, *x = task->node.tensor->src[1];
    list->products[0] =
        (struct qt_product){.weights = qt_weight_slice(task->weight, task->variant->hold, 0),
                            .n = y->ne[1],
                            .x = x->data,
                            .y = y->data,
                            .x_stride = floats_to(x, 1, 0, 0),
                            .y_stride = floats_to(y, 1, 0, 0)};
    return 1;
}

// A counting sort of the (slot, token) pairs by expert.
static int list_experts(const struct qt_task *task, const struct list *list) {
    const struct ggml_tensor *y = task->node.tensor, *x = y->src[1];
    memset(list->next, 0, (size_t)task->node.slices * sizeof *list->next);
    for (int64_t token = 0; token < y->ne[2]; token++)
        for (int64_t slot = 0; slot < y->ne[1]; slot++) {
            const int64_t expert = qt_expert_of(y, slot, token);
            if (expert >= 0)
                list->next[expert]++;
        }

    int count = 0;
    for (int64_t expert = 0, first = 0; expert < task->node.slices; expert++) {
        const int64_t n = list->next[expert];
        if (n)
            list->products[count++] = gathered(task, list, expert, first, n);
        list->next[expert] = first;
        first += n;
    }

    for (int64_t token = 0; token < y->ne[2]; token++)
        for (int64_t slot = 0; slot < y->ne[1]; slot++) {
            const int64_t expert = qt_expert_of(y, slot, token);
            if (expert < 0)
                continue;
            const int64_t column = list->next[expert]++;
            list->x_offsets[column] = floats_to(x, slot % x->ne[1], token, 0);
            list->y_offsets[column] = floats_to(list->output, slot, token, 0);
        }
    return count;
}

// For gate and up, all the experts of a token read the same column.
static struct qt_sources tokens_of(const struct qt_task *task) {
    const struct ggml_tensor *y = task->node.tensor, *x = y->src[1];
    if (!task->node.shape.sizes[QT_EXPERTS] || x->ne[1] != 1 || !x->nb[2])
        return (struct qt_sources){0};
    return (struct qt_sources){x->data, y->ne[2], floats_to(x, 0, 1, 0)};
}

struct qt_product *qt_list_products(const struct qt_task *task, const struct ggml_tensor *output,
                                    struct qt_matmul_problem *problem, int ith, int nth) {
    const struct qt_shape *shape = &task->node.shape;
    const struct list list = list_of(task, output, ith);
    *problem = (struct qt_matmul_problem){
        .format = shape->format,
        .m = output->ne[0],
        .k = shape->sizes[QT_K],
        .row_stride = task->node.tensor->src[0]->nb[1],
        .products = list.products,
        .product_count = shape->sizes[QT_EXPERTS]        ? list_experts(task, &list)
                         : qt_is_one_matrix(&task->node) ? list_matrix(task, &list)
                                                         : list_slices(task, &list),
        .activation_tag = task->input_tag,
        .is_quantized = task->input_is_quantized,
        .sources = tokens_of(task),
        .parameters = qt_parameters_for(&qt_planner_races(task->weight->tensor.planner)->found,
                                        shape->operation, nth),
    };
    return list.products;
}

void qt_zero_unrouted(const struct qt_task *task, const struct ggml_tensor *output) {
    for (int64_t token = 0; task->node.shape.sizes[QT_EXPERTS] && token < output->ne[2]; token++)
        for (int64_t slot = 0; slot < output->ne[1]; slot++)
            if (qt_expert_of(task->node.tensor, slot, token) < 0)
                memset(qt_row_at(output, slot, token, 0), 0, (size_t)output->ne[0] * sizeof(float));
}

void qt_compute_product(const struct qt_task *task, int ith, int nth) {
    struct qt_matmul_problem problem;
    qt_list_products(task, task->node.tensor, &problem, ith, nth);
    if (ith == 0)
        qt_zero_unrouted(task, task->node.tensor);
    if (problem.product_count)
        qt_matmul_run(qt_matmul_variant_of(task->variant), &problem, task->run->team.workspace, ith,
                      nth);
}
