#include "dispatch/ggml/host/tensors.h"

#include "dispatch/ggml/host/names.h"

#include <string.h>

struct ggml_backend_buffer *qt_weight_buffer(const struct qt_host *host,
                                             const struct ggml_tensor *tensor) {
    struct ggml_backend_buffer *buffer = (tensor->view_src ? tensor->view_src : tensor)->buffer;
    return buffer && host->ggml.backend_buffer_get_usage(buffer) == GGML_USAGE_WEIGHTS ? buffer
                                                                                       : NULL;
}

bool qt_has_float_rows(const struct qt_host *host, const struct ggml_tensor *tensor) {
    const size_t *nb = tensor->nb;
    return tensor->type == host->f32 && nb[0] == sizeof(float) &&
           (nb[1] | nb[2] | nb[3] | tensor->view_offs) % sizeof(float) == 0;
}

int64_t qt_dense_floats(const struct qt_host *host, const struct ggml_tensor *tensor) {
    int64_t floats = qt_has_float_rows(host, tensor);
    for (int i = 0; i < 4; floats *= tensor->ne[i++])
        if (tensor->ne[i] > 1 && tensor->nb[i] != floats * sizeof(float))
            return 0;
    return floats;
}

bool qt_has_only(const struct ggml_tensor *node, int sources, int parameters) {
    for (int i = parameters; i < GGML_OP_PARAMS; i++)
        if (node->op_params[i])
            return false;
    for (size_t i = sources; i < QT_COUNT(node->src); i++)
        if (node->src[i])
            return false;
    return true;
}

bool qt_writes(const struct qt_host *host, const struct ggml_tensor *tensor) {
    static const char *const idle[] = {"NONE", "RESHAPE", "VIEW", "PERMUTE", "TRANSPOSE"};
    const char *op = host->ggml.op_name(tensor->op);
    for (size_t i = 0; i < QT_COUNT(idle); i++)
        if (qt_is_named(op, idle[i]))
            return false;
    return true;
}

size_t qt_extent(const struct qt_host *host, const struct ggml_tensor *tensor) {
    const int64_t block = tensor->type == host->f32 ? 1 : host->ggml.blck_size(tensor->type);
    size_t bytes = (size_t)(tensor->ne[0] / block) * tensor->nb[0];
    for (int i = 1; i < 4; i++)
        bytes += (size_t)QT_MAX(tensor->ne[i] - 1, 0) * tensor->nb[i];
    return bytes;
}

bool qt_overlap(const struct qt_host *host, const struct ggml_tensor *a,
                const struct ggml_tensor *b) {
    const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return !first || !second ||
           (first < second ? second - first < qt_extent(host, a)
                           : first - second < qt_extent(host, b));
}

bool qt_may_change(const struct qt_host *host, const struct ggml_tensor *writer,
                   const struct ggml_tensor *tensor) {
    // The program's own functions can write anywhere.
    const char *op = host->ggml.op_name(writer->op);
    if (!writer->data || !tensor->data || !op || strstr(op, "CUSTOM"))
        return true;
    return qt_overlap(host, writer, tensor) && qt_writes(host, writer);
}
