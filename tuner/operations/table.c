// Finds the adapters of the table of operations.
#include "tuner/operations/adapter.h"
#include "variants/operations.h"

#define DECLARE(name) extern const struct qt_tuning_adapter qt_##name##_tuning;
#define LIST(name) &qt_##name##_tuning,

QT_OPERATIONS(DECLARE)

const struct qt_tuning_adapter *qt_tuning_adapter_of(const struct qt_operation *operation) {
    static const struct qt_tuning_adapter *const adapters[] = {QT_OPERATIONS(LIST)};
    return adapters[qt_operation_index(operation)];
}

struct ggml_tensor *qt_place(const struct qt_node_builder *builder, struct ggml_tensor *tensor,
                             const void *address) {
    builder->peer->ggml.backend_tensor_alloc(builder->peer->all_memory, tensor, (void *)address);
    return tensor;
}
