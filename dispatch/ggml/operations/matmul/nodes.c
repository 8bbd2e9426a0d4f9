// Which MUL_MAT and MUL_MAT_ID nodes the matrix product takes.
#include "dispatch/ggml/operations/matmul/nodes.h"

#include "dispatch/ggml/host/names.h"
#include "variants/matmul/variant.h"

// A product's op_params, and ggml's precisions. Those are ordered from finest to coarsest, and 0
// leaves the choice to the backend.
enum { ACCUMULATOR_PRECISION = 0, HINT = 1, ACTIVATION_PRECISION = 3 };
enum { PRECISION_F32 = 10, PRECISION_BF16 = 15, PRECISION_Q8 = 30 };

// A KV cache and a LoRA adapter lie in no buffer of weights. The float matrix that rotates a
// quantized cache may, but its product has a hint.
static bool multiplies_weight(struct qt_host *host, const struct ggml_tensor *tensor) {
    const struct ggml_tensor *weight = tensor->src[0];
    const int format = qt_host_format(host, weight->type);
    if (format == QT_UNQUANTIZED ||
        (format >= 0 && qt_matmul_passes_over(format, weight->ne[1], weight->ne[0])))
        return false;
    if (format >= 0 && qt_formats[format].is_float && tensor->op_params[HINT])
        return false;
    return qt_weight_buffer(host, weight) && weight->data;
}

// That of a format's least precise variant.
static int precision_of(enum qt_format_id format) {
    if (!qt_formats[format].is_float)
        return PRECISION_Q8;
    return format == QT_BF16 ? PRECISION_BF16 : PRECISION_F32;
}

// Sums are exact integers or fp32, which satisfies any accumulator precision. Anything else that
// is set is a hint, or has a meaning that the hook does not know.
static bool has_plain_parameters(const struct ggml_tensor *tensor, enum qt_format_id format) {
    int32_t others = 0;
    for (int i = 0; i < GGML_OP_PARAMS; i++)
        if (i != ACCUMULATOR_PRECISION && i != ACTIVATION_PRECISION)
            others |= tensor->op_params[i];
    const int32_t precision = tensor->op_params[ACTIVATION_PRECISION];
    return !others && (!precision || precision >= precision_of(format));
}

static bool is_whole_weight(const struct ggml_tensor *weight, enum qt_format_id format) {
    const int64_t *ne = weight->ne;
    const size_t *nb = weight->nb;
    return !qt_matmul_passes_over(format, ne[1], ne[0]) && !weight->view_src && ne[0] > 0 &&
           ne[0] <= QT_MAX_DEPTH && ne[1] > 0 && ne[1] <= INT32_MAX && ne[2] * ne[3] > 0 &&
           ne[2] * ne[3] <= INT32_MAX && ne[0] % qt_formats[format].block == 0 &&
           nb[1] == qt_row_bytes(format, ne[0]) && nb[2] == nb[1] * (size_t)ne[1] &&
           nb[3] == nb[2] * (size_t)ne[2];
}

static bool describe(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node) {
    const struct ggml_tensor *weight = tensor->src[0], *x = tensor->src[1], *ids = tensor->src[2];
    const int format = qt_host_format(host, weight->type);
    const bool experts = qt_is_named(host->ggml.op_name(tensor->op), "MUL_MAT_ID");
    if (format < 0 || !is_whole_weight(weight, format) || !qt_has_float_rows(host, x) ||
        !qt_has_float_rows(host, tensor) || !has_plain_parameters(tensor, format))
        return false;
    // A further source would be an operand that the hook does not know.
    if (experts ? ids->type != host->i32 || tensor->src[3] : ids != NULL)
        return false;
    node->shape = qt_matmul_shape(format, weight->ne[1], weight->ne[0], experts);
    node->slices = weight->ne[2] * weight->ne[3];
    // The ids are computed by the graph itself, so experts are taken to be chosen evenly.
    node->n = QT_MAX(QT_DIV_UP(qt_columns_of(tensor), node->slices), 1);
    return true;
}

static bool reserve(const struct qt_task *task) {
    const struct qt_shape *shape = &task->node.shape;
    return qt_matmul_reserve(task->run->team.workspace, qt_matmul_variant_of(task->variant),
                             shape->format, shape->sizes[QT_K], task->run->threads);
}

const struct qt_node_adapter qt_matmul_nodes = {
    .operation = &qt_matmul_operation,
    .ops = {"MUL_MAT", "MUL_MAT_ID"},
    .concerns = multiplies_weight,
    .describe = describe,
    .reserve = reserve,
    .note_bytes = qt_product_list_bytes,
    .compute = qt_compute_product,
    .expected = qt_expected_product,
};
