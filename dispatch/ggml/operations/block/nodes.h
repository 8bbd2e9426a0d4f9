// What the files of the adapter of fused blocks share.
#pragma once

#include "dispatch/ggml/operations/matmul/nodes.h"
#include "variants/block/block.h"

extern const struct qt_node_adapter qt_block_nodes;

// A GLU's op_params.
enum { QT_GLU_KIND_AT, QT_GLU_IS_SWAPPED, QT_GLU_ALPHA, QT_GLU_LIMIT, QT_GLU_PARAMS };

// Fuses a GLU's task with the products before it, or returns false if that is not safe.
bool qt_fuse_gated(const struct qt_graph_view *graph, struct qt_task *task);
void qt_compute_gated(const struct qt_task *task, int ith, int nth);
// The kind is QT_GLU_KIND_COUNT if there is no kernel for it.
struct qt_glu qt_glu_of(const struct qt_host *host, const int32_t *op_params);

// Has a product also compute those after it that have the same input, as far as that is safe.
void qt_fuse_side_by_side(const struct qt_graph_view *graph, struct qt_task *task);

static inline bool qt_is_own_product(const struct qt_task *task) {
    return task->variant && task->node.shape.operation == &qt_matmul_operation &&
           !task->absorbed_by && !task->compute_with_parts;
}
