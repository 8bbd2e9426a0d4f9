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

struct ggml_tensor *qt_new_floats(const struct qt_node_builder *builder, const void *address,
                                  int64_t ne0, int64_t ne1, int64_t ne2) {
    return qt_place(builder,
                    builder->peer->ggml.new_tensor_4d(builder->context, GGUF_F32, ne0, ne1, ne2, 1),
                    address);
}

struct ggml_tensor *qt_new_stored_bytes(const struct qt_node_builder *builder,
                                        const struct qt_shape *shape) {
    const size_t bytes = shape->operation->stored_bytes(shape, QT_HOLD_NATIVE);
    return builder->peer->ggml.new_tensor_4d(builder->context, GGUF_I8, (int64_t)bytes, 1, 1, 1);
}
