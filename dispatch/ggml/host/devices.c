#include "dispatch/ggml/host/devices.h"

// Once this is full, every device counts as used.
static struct ggml_backend_device *_Atomic used[64];

void qt_note_device(struct ggml_backend_device *device) {
    for (size_t i = 0; i < QT_COUNT(used); i++) {
        struct ggml_backend_device *known = NULL;
        if (atomic_compare_exchange_strong(&used[i], &known, device) || known == device)
            return;
    }
}

static bool is_used(const struct ggml_backend_device *device) {
    for (size_t i = 0; i < QT_COUNT(used); i++)
        if (!used[i] || used[i] == device)
            return used[i] != NULL;
    return true;
}

// Only the registry knows which devices still exist.
bool qt_would_be_offloaded(const struct qt_caller *caller, const struct ggml_tensor *op) {
    const struct qt_ggml_registry *registry = &caller->registry;
    if (!registry->backend_dev_count || !registry->backend_dev_get)
        return false;
    for (size_t i = 0; i < registry->backend_dev_count(); i++) {
        struct ggml_backend_device *device = registry->backend_dev_get(i);
        if (is_used(device) && caller->host->ggml.backend_dev_offload_op(device, op))
            return true;
    }
    return false;
}
