// Exchanges one node for a custom op that runs its task, and back.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// Overwrites a node's op and parameters.
void qt_make_custom(const struct qt_host *host, struct ggml_tensor *tensor, ggml_custom_op *run,
                    void *userdata);

void qt_swap_in(const struct qt_host *host, struct qt_task *task);
// For a task that is swapped in. Swapping it out brings those nodes back.
void qt_skip_fused_nodes(const struct qt_host *host, struct qt_task *task);
void qt_swap_out(struct qt_task *task); // does nothing if it is out

// The task of a node that is swapped in; NULL for any other node, and for NULL.
struct qt_task *qt_task_of(const struct qt_host *host, const struct ggml_tensor *tensor);
