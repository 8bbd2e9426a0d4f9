#include "dispatch/ggml/node.h"

#include <string.h>

// A product's op_params, and the first of ggml's precisions that int8 activations satisfy. The
// precisions are ordered from finest to coarsest, and 0 leaves the choice to the backend.
enum { ACCUMULATOR_PRECISION = 0, ACTIVATION_PRECISION = 3, PRECISION_Q8 = 30 };

struct ggml_backend_buffer *qt_weight_buffer(const struct qt_host *host,
                                             const struct ggml_tensor *tensor) {
    struct ggml_backend_buffer *buffer = (tensor->view_src ? tensor->view_src : tensor)->buffer;
    return buffer && host->ggml.backend_buffer_get_usage(buffer) == GGML_USAGE_WEIGHTS ? buffer
                                                                                       : NULL;
}

// Sums are exact integers or fp32, which satisfies any accumulator precision. Anything else that
// is set is a hint, or has a meaning that the hook does not know.
static bool has_plain_parameters(const struct ggml_tensor *tensor) {
    int32_t others = 0;
    for (int i = 0; i < GGML_OP_PARAMS; i++)
        if (i != ACCUMULATOR_PRECISION && i != ACTIVATION_PRECISION)
            others |= tensor->op_params[i];
    const int32_t precision = tensor->op_params[ACTIVATION_PRECISION];
    return !others && (!precision || precision >= PRECISION_Q8);
}

static bool has_float_rows(const struct qt_host *host, const struct ggml_tensor *tensor) {
    const size_t *nb = tensor->nb;
    return tensor->type == host->f32 && nb[0] == sizeof(float) &&
           (nb[1] | nb[2] | nb[3] | tensor->view_offs) % sizeof(float) == 0;
}

static bool is_whole_weight(const struct ggml_tensor *weight, enum qt_format_id format) {
    const int64_t *ne = weight->ne;
    const size_t *nb = weight->nb;
    return !weight->view_src && ne[0] > 0 && ne[0] <= QT_MAX_DEPTH && ne[1] > 0 &&
           ne[1] <= INT32_MAX && ne[2] * ne[3] > 0 && ne[2] * ne[3] <= INT32_MAX &&
           ne[0] % qt_formats[format].block == 0 && nb[1] == qt_row_bytes(format, ne[0]) &&
           nb[2] == nb[1] * (size_t)ne[1] && nb[3] == nb[2] * (size_t)ne[2];
}

bool qt_describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node) {
    const struct ggml_tensor *weight = tensor->src[0], *x = tensor->src[1], *ids = tensor->src[2];
    const int format = qt_host_format(host, weight->type);
    const bool experts = tensor->op == host->mul_mat_id;
    if (format < 0 || !is_whole_weight(weight, format) || !has_float_rows(host, x) ||
        !has_float_rows(host, tensor) || !has_plain_parameters(tensor))
        return false;
    // A further source would be an operand that the hook does not know.
    if (experts ? ids->type != host->i32 || tensor->src[3] : ids != NULL)
        return false;
    *node = (struct qt_node){
        .tensor = (struct ggml_tensor *)tensor,
        .shape = {.format = format, .m = weight->ne[1], .k = weight->ne[0], .experts = experts},
        .slices = weight->ne[2] * weight->ne[3],
        .columns = tensor->ne[1] * tensor->ne[2] * tensor->ne[3],
    };
    return true;
}

// The ids are computed by the graph itself, so experts are taken to be chosen evenly.
int64_t qt_columns_per_slice(const struct qt_node *node) {
    return QT_MAX(QT_DIV_UP(node->columns, node->slices), 1);
}

bool qt_writes(const struct qt_host *host, const struct ggml_tensor *tensor) {
    static const char *const idle[] = {"NONE", "RESHAPE", "VIEW", "PERMUTE", "TRANSPOSE"};
    const char *op = host->ggml.op_name(tensor->op);
    for (size_t i = 0; i < QT_COUNT(idle); i++)
        if (!strcmp(op, idle[i]))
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

bool qt_may_change(const struct qt_host *host, const struct ggml_tensor *writer,
                   const struct ggml_tensor *tensor) {
    // The program's own functions can write anywhere.
    if (!writer->data || !tensor->data || strstr(host->ggml.op_name(writer->op), "CUSTOM"))
        return true;
    const uintptr_t written = (uintptr_t)writer->data, read = (uintptr_t)tensor->data;
    return written < read + qt_extent(host, tensor) && read < written + qt_extent(host, writer) &&
           qt_writes(host, writer);
}
