// Finds the adapters of the table of operations.
#include "dispatch/ggml/operations/adapter.h"
#include "variants/operations.h"

#include <string.h>

#define DECLARE(name) extern const struct qt_node_adapter qt_##name##_nodes;
#define LIST(name) &qt_##name##_nodes,

QT_OPERATIONS(DECLARE)

// host->adapters holds indices into this, so its 0 stands for an op that has not been seen.
static const struct qt_node_adapter *const adapters[] = {NULL, NULL, QT_OPERATIONS(LIST)};
enum { NO_ADAPTER = 1, FIRST_ADAPTER };

static int index_for(const char *op) {
    for (size_t index = FIRST_ADAPTER; op && index < QT_COUNT(adapters); index++)
        for (size_t i = 0; i < QT_COUNT(adapters[index]->ops); i++)
            if (adapters[index]->ops[i] && !strcmp(op, adapters[index]->ops[i]))
                return (int)index;
    return NO_ADAPTER;
}

const struct qt_node_adapter *qt_adapter_for(struct qt_host *host,
                                             const struct ggml_tensor *tensor) {
    if (tensor->op < 0 || tensor->op >= QT_OP_IDS)
        return NULL;
    int index = atomic_load_explicit(&host->adapters[tensor->op], memory_order_relaxed);
    if (!index) {
        index = index_for(host->ggml.op_name(tensor->op));
        atomic_store_explicit(&host->adapters[tensor->op], (uint8_t)index, memory_order_relaxed);
    }
    return adapters[index];
}

bool qt_describe(struct qt_host *host, const struct qt_node_adapter *adapter,
                 const struct ggml_tensor *tensor, struct qt_node *node) {
    *node = (struct qt_node){.tensor = (struct ggml_tensor *)tensor, .adapter = adapter};
    return adapter->describe(host, tensor, node);
}
