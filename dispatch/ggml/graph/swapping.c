#include "dispatch/ggml/graph/swapping.h"

#include "dispatch/ggml/graph/task.h"

#include <string.h>

static ggml_custom_op *const function = qt_run_task;

void qt_make_custom(const struct qt_host *host, struct ggml_tensor *tensor, ggml_custom_op *run,
                    void *userdata) {
    tensor->op = host->custom;
    memcpy(tensor->op_params, host->custom_params, sizeof tensor->op_params);
    memcpy(tensor->op_params, &run, sizeof run);
    memcpy((char *)tensor->op_params + host->userdata_at, &userdata, sizeof userdata);
}

void qt_swap_in(const struct qt_host *host, struct qt_task *task) {
    struct ggml_tensor *tensor = task->node.tensor;
    task->swapped = true;
    task->op = tensor->op;
    memcpy(task->op_params, tensor->op_params, sizeof task->op_params);
    qt_make_custom(host, tensor, function, task);
}

// ggml passes over a node without an op, and since version 1.0 over its barrier too.
void qt_skip_fused_nodes(const struct qt_host *host, struct qt_task *task) {
    if (task->absorbed_by)
        task->node.tensor->op = host->none;
    for (struct qt_skipped *at = task->skipped; at < task->skipped + QT_COUNT(task->skipped); at++)
        if (at->node) {
            at->op = at->node->op;
            at->node->op = host->none;
        }
}

void qt_swap_out(struct qt_task *task) {
    if (!task->swapped)
        return;
    task->swapped = false;
    for (struct qt_skipped *at = task->skipped; at < task->skipped + QT_COUNT(task->skipped); at++)
        if (at->node)
            at->node->op = at->op;
    task->node.tensor->op = task->op;
    memcpy(task->node.tensor->op_params, task->op_params, sizeof task->op_params);
}

struct qt_task *qt_task_of(const struct qt_host *host, const struct ggml_tensor *tensor) {
    struct qt_task *task = NULL;
    if (tensor && tensor->op == host->custom &&
        !memcmp(tensor->op_params, &function, sizeof function))
        memcpy(&task, (const char *)tensor->op_params + host->userdata_at, sizeof(void *));
    return task;
}
