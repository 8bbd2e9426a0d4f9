#include "dispatch/ggml/graph/worker.h"

#include "dispatch/ggml/graph/weights.h"

static void mark_written(struct qt_host *host, const struct ggml_tensor *node) {
    struct ggml_backend_buffer *buffer = (node->view_src ? node->view_src : node)->buffer;
    if (!buffer || host->ggml.backend_buffer_get_usage(buffer) == GGML_USAGE_COMPUTE ||
        !qt_writes(host, node))
        return;
    qt_weights_forget(buffer, NULL, SIZE_MAX);
    host->ggml.backend_buffer_set_usage(buffer, GGML_USAGE_COMPUTE);
}

static void mark_multiplied(struct qt_host *host, const struct ggml_tensor *node) {
    const struct qt_node_adapter *adapter = qt_adapter_for(host, node);
    const struct ggml_tensor *matrix = node->src[0];
    if (adapter && qt_has_weights(adapter->operation) && matrix->buffer && !matrix->view_src &&
        host->ggml.backend_buffer_get_usage(matrix->buffer) == GGML_USAGE_ANY &&
        host->ggml.backend_buffer_is_host(matrix->buffer))
        host->ggml.backend_buffer_set_usage(matrix->buffer, GGML_USAGE_WEIGHTS);
}

void qt_mark_worker_buffers(struct qt_host *host, struct qt_backends backends,
                            struct ggml_cgraph *graph) {
    if (!backends.cpu || !host->ggml.backend_buffer_set_usage)
        return;
    struct ggml_tensor **nodes = host->ggml.graph_nodes(graph);
    const int count = host->ggml.graph_n_nodes(graph);
    for (int i = 0; i < count; i++)
        mark_written(host, nodes[i]);
    for (int i = 0; i < count; i++)
        mark_multiplied(host, nodes[i]);
}
