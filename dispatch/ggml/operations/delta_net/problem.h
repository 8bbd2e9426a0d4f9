// Reads a GATED_DELTA_NET node as a problem of the delta rule.
#pragma once

#include "dispatch/ggml/host/tensors.h"
#include "variants/delta_net/delta_net.h"

enum {
    QT_DELTA_Q,
    QT_DELTA_K,
    QT_DELTA_V,
    QT_DELTA_GATES,
    QT_DELTA_BETAS,
    QT_DELTA_STATE,
    QT_DELTA_SOURCES
};

// The only one of a node's op_params. Older versions of ggml leave it 0, and then keep one state.
enum { QT_DELTA_SNAPSHOTS };

// Whether the problem below expresses all of the node. Its sources may not have data yet.
bool qt_is_delta_problem(const struct qt_host *host, const struct ggml_tensor *node);

// The parameters come apart, because a node that is being computed has those of a custom op.
struct qt_delta_problem qt_delta_problem_at(const struct ggml_tensor *node,
                                            const int32_t *op_params);
