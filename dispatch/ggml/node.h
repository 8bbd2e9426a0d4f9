// Which graph nodes are products that qtune can compute. The same predicate serves the refusal of
// ggml's repacking at load and the taking at compute.
#pragma once

#include "dispatch/ggml/host.h"

struct qt_node {
    struct ggml_tensor *tensor;
    struct qt_shape shape;
    int64_t slices;  // matrices in the weight
    int64_t columns; // of the result, all slices together
};

static inline bool qt_is_product(const struct qt_host *host, const struct ggml_tensor *tensor) {
    return tensor->op == host->mul_mat || tensor->op == host->mul_mat_id;
}

// The buffer that holds a tensor, if that is one of a model's weights; else NULL.
struct ggml_backend_buffer *qt_weight_buffer(const struct qt_host *host,
                                             const struct ggml_tensor *tensor);

// Describes a product. False if its types, strides or parameters are not ones that qtune honours.
bool qt_describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node);

// The n that a plan is asked for.
int64_t qt_columns_per_slice(const struct qt_node *node);

// Whether computing a node writes to memory, as views do not.
bool qt_writes(const struct qt_host *host, const struct ggml_tensor *tensor);

// Whether computing `writer` may change what `tensor` holds.
bool qt_may_change(const struct qt_host *host, const struct ggml_tensor *writer,
                   const struct ggml_tensor *tensor);

// No less than the bytes from a tensor's first to its last.
size_t qt_extent(const struct qt_host *host, const struct ggml_tensor *tensor);
