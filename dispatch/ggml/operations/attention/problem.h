// Reads a FLASH_ATTN_EXT node as a problem of attention.
#pragma once

#include "dispatch/ggml/host/tensors.h"
#include "variants/attention/variant.h"

// A node's sources. The last three may be NULL.
enum { QT_SRC_Q, QT_SRC_K, QT_SRC_V, QT_SRC_MASK, QT_SRC_SINKS, QT_SRC_KV_ROWS, QT_ATTENTION_SRCS };

// Whether this ggml puts the node's sources and parameters where this file looks for them.
bool qt_attention_layout_matches(struct qt_host *host);

// The type of K or V, or -1 for one without kernels.
int qt_cache_type_of(const struct qt_host *host, const struct ggml_tensor *cache);

// The node's format, or -1 if it has a type, stride, source or parameter that the problem below
// could not express. Its sources may not have data yet.
int qt_attention_format_of(const struct qt_host *host, const struct ggml_tensor *node);

// The parameters come apart, because a node that is being computed has those of a custom op.
struct qt_attention_problem qt_attention_problem_at(const struct ggml_tensor *node,
                                                    const int32_t *op_params, int format);
