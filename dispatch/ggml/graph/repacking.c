#include "dispatch/ggml/graph/repacking.h"

#include "dispatch/ggml/graph/weights.h"

#include <string.h>

// A repacked weight is never offloaded. Keeping it plain would change what a GPU computes.
static bool would_be_offloaded(const struct qt_caller *caller, const struct ggml_tensor *op) {
    const struct qt_ggml_registry *registry = &caller->registry;
    if (!registry->backend_dev_count || !registry->backend_dev_get)
        return false;
    for (size_t i = 0; i < registry->backend_dev_count(); i++)
        if (caller->host->ggml.backend_dev_offload_op(registry->backend_dev_get(i), op))
            return true;
    return false;
}

// A weight that has its data is past the question. One without may never get any, as with --fit,
// so nothing is packed here.
bool qt_refuses_repacking(const struct qt_caller *caller, struct ggml_backend_device *device,
                          const struct ggml_tensor *op) {
    struct qt_host *host = caller->host;
    const struct qt_node_adapter *adapter = qt_adapter_for(host, op);
    if (!adapter || !qt_has_weights(adapter->operation))
        return false;
    const struct ggml_tensor *weight = op->src[0];
    struct qt_node node;
    if (weight->data || !weight->buffer || host->ggml.backend_buffer_is_host(weight->buffer) ||
        strcmp(host->ggml.backend_dev_name(device), "CPU") != 0 ||
        !qt_describe(host, adapter, op, &node) || would_be_offloaded(caller, op))
        return false;
    const struct qt_plan *plan = qt_plan_for(host, device, &node);
    if (!plan || plan->hold == QT_HOLD_HOST)
        return false;
    host->kept_from_repacking[weight->type] = true;
    return true;
}
