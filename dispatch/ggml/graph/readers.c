#include "dispatch/ggml/graph/readers.h"

#include "dispatch/ggml/graph/swapping.h"
#include "dispatch/ggml/graph/weights.h"

void qt_restore_for_graph(struct qt_host *host, struct ggml_tensor *const *nodes, int count,
                          const struct ggml_tensor *lookup) {
    for (int i = 0; i < count && qt_weights_may_be_erased(); i++) {
        const struct ggml_tensor *node = nodes[i];
        const struct qt_task *task = qt_task_of(host, node);
        const bool reads_pack =
            node == lookup || (task && task->weight && task->variant->hold != QT_HOLD_NATIVE);
        for (size_t s = reads_pack; s < QT_COUNT(node->src) && !qt_is_empty(node); s++) {
            const struct ggml_tensor *source = node->src[s];
            if (source && source->view_src)
                source = source->view_src;
            if (source && source->type != host->f32 && qt_weight_buffer(host, source))
                qt_weights_restore_at(source->data);
        }
    }
}

void qt_restore_for_reading(struct qt_host *host, const struct ggml_tensor *tensor, size_t offset,
                            size_t bytes) {
    if (tensor && qt_weights_may_be_erased() && qt_host_usable(host) &&
        qt_weight_buffer(host, tensor))
        qt_weights_restore_range((const char *)tensor->data + offset, bytes);
}
