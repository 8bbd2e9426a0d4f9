#include "dispatch/ggml/graph/blas.h"

#include "db/id.h"

// ggml decides by a weight's type and shape. Never 0, which marks a free slot.
static uint64_t key_of(const struct qt_node *node) {
    const struct ggml_tensor *weight = node->tensor->src[0];
    const uint64_t type = qt_hash_bytes(QT_EMPTY_HASH, &weight->type, sizeof weight->type);
    return qt_hash_bytes(type, weight->ne, sizeof weight->ne) | 1;
}

// A shape that finds the table full is forgotten. That costs speed, and no precision.
void qt_note_repackable(struct qt_host *host, const struct qt_node *node) {
    const uint64_t key = key_of(node);
    for (size_t i = 0; i < QT_COUNT(host->repackable); i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&host->repackable[i], &found, key) || found == key)
            return;
    }
}

bool qt_is_repackable(const struct qt_host *host, const struct qt_node *node) {
    const uint64_t key = key_of(node);
    for (size_t i = 0; i < QT_COUNT(host->repackable) && host->repackable[i]; i++)
        if (host->repackable[i] == key)
            return true;
    return false;
}

bool qt_stock_uses_blas(const struct qt_host *host, struct ggml_backend *blas,
                        const struct qt_node *node) {
    return blas && host->ggml.backend_supports_op(blas, node->tensor) &&
           !qt_is_repackable(host, node);
}
