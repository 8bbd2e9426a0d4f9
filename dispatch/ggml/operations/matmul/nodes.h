// What the files of the matrix product's adapter share.
#pragma once

#include "dispatch/ggml/operations/adapter.h"
#include "variants/matmul/variant.h"

#include <string.h>

// Of a product's result, all slices together.
static inline int64_t qt_columns_of(const struct ggml_tensor *y) {
    return y->ne[1] * y->ne[2] * y->ne[3];
}

static inline bool qt_is_one_matrix(const struct qt_node *node) {
    return !node->shape.sizes[QT_EXPERTS] && qt_columns_of(node->tensor) == node->tensor->ne[1];
}

// The expert that a token uses in a slot, or -1 for none.
static inline int64_t qt_expert_of(const struct ggml_tensor *y, int64_t slot, int64_t token) {
    const struct ggml_tensor *ids = y->src[2];
    int32_t id;
    memcpy(&id, qt_row_at(ids, token, 0, 0) + slot * ids->nb[0], sizeof id);
    return id >= 0 && id < y->src[0]->ne[2] ? id : -1;
}

size_t qt_product_list_bytes(const struct qt_node *node);
// Fills in a task's problem, whose products lie in the thread's notes, and returns those. They are
// written to `output`, which is the node itself or has its columns.
struct qt_product *qt_list_products(const struct qt_task *task, const struct ggml_tensor *output,
                                    struct qt_matmul_problem *problem, int ith, int nth);
// A slot without an expert gives zeros.
void qt_zero_unrouted(const struct qt_task *task, const struct ggml_tensor *output);
void qt_compute_product(const struct qt_task *task, int ith, int nth);
struct qt_expected qt_expected_product(const struct qt_task *task, const int64_t at[4]);
