// What the hook needs to know of any tensor in a graph.
#pragma once

#include "dispatch/ggml/host/host.h"

// The buffer that a tensor lies in, if that is one of a model's weights; else NULL.
struct ggml_backend_buffer *qt_weight_buffer(const struct qt_host *host,
                                             const struct ggml_tensor *tensor);

static inline bool qt_is_empty(const struct ggml_tensor *tensor) {
    return !(tensor->ne[0] && tensor->ne[1] && tensor->ne[2] && tensor->ne[3]);
}

static inline char *qt_row_at(const struct ggml_tensor *t, int64_t i1, int64_t i2, int64_t i3) {
    return (char *)t->data + i1 * t->nb[1] + i2 * t->nb[2] + i3 * t->nb[3];
}

// Whether it is F32, with rows that are contiguous and aligned as floats.
bool qt_has_float_rows(const struct qt_host *host, const struct ggml_tensor *tensor);

// The number of its floats, if it is F32 without gaps; else 0.
int64_t qt_dense_floats(const struct qt_host *host, const struct ggml_tensor *tensor);

// Whether a node has no sources, and no op_params, beyond so many.
bool qt_has_only(const struct ggml_tensor *node, int sources, int parameters);

// Whether computing a node writes to memory, as views do not.
bool qt_writes(const struct qt_host *host, const struct ggml_tensor *tensor);

// Whether their bytes may overlap, as those of a tensor without data may.
bool qt_overlap(const struct qt_host *host, const struct ggml_tensor *a,
                const struct ggml_tensor *b);

// Whether computing `writer` may change the contents of `tensor`.
bool qt_may_change(const struct qt_host *host, const struct ggml_tensor *writer,
                   const struct ggml_tensor *tensor);

// No less than the bytes from a tensor's first to its last.
size_t qt_extent(const struct qt_host *host, const struct ggml_tensor *tensor);
