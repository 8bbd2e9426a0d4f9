// One output of a product, by the host's own dequantizer, in float64.
#include "dispatch/ggml/operations/matmul/nodes.h"

#include "variants/matmul/reference.h"

#include <string.h>

// One block of activations, as the variant is to round them.
static void round_block(const struct qt_format *format, bool precise, const float *x, int count,
                        double *rounded) {
    int8_t q[QT_SUPERBLOCK];
    const bool as_int8 = !precise && !format->is_float;
    const double scale = as_int8 ? qt_quantize_block(x, count, q) : 0;
    for (int i = 0; i < count; i++)
        rounded[i] = as_int8 ? scale * q[i] : precise ? x[i] : qt_round_to_bf16(x[i]);
}

static double host_dot(const struct ggml_type_traits *traits, const struct qt_task *task,
                       const char *row, const float *x) {
    const struct qt_format *format = &qt_formats[task->node.shape.format];
    const int64_t k = task->node.shape.sizes[QT_K];
    const int block = format->is_float ? QT_SUPERBLOCK : format->activation_block;
    double sum = 0;
    for (int64_t start = 0; start < k; start += QT_SUPERBLOCK) {
        const int depth = (int)QT_MIN(QT_SUPERBLOCK, k - start);
        float weights[QT_SUPERBLOCK];
        if (!traits->to_float) // F32 needs none
            memcpy(weights, row + qt_row_bytes(QT_F32, start), qt_row_bytes(QT_F32, depth));
        else
            traits->to_float(row + qt_row_bytes(format->id, start), weights, depth);
        for (int first = 0; first < depth; first += block) {
            const int count = QT_MIN(block, depth - first);
            double rounded[QT_SUPERBLOCK];
            round_block(format, task->variant->precise, x + start + first, count, rounded);
            for (int i = 0; i < count; i++)
                sum += rounded[i] * weights[first + i];
        }
    }
    return sum;
}

struct qt_expected qt_expected_product(const struct qt_task *task, const int64_t at[4]) {
    const struct qt_shape *shape = &task->node.shape;
    const struct ggml_tensor *y = task->node.tensor, *weight = y->src[0], *x = y->src[1];
    const struct ggml_type_traits *traits = task->run->host->ggml.get_type_traits(weight->type);
    const struct qt_format *format = &qt_formats[shape->format];
    if (traits->blck_size != format->block || traits->type_size != (size_t)format->block_bytes ||
        (!traits->to_float && format->id != QT_F32))
        return (struct qt_expected){.tolerance = -1};
    const int64_t w2 = shape->sizes[QT_EXPERTS] ? qt_expert_of(y, at[1], at[2])
                                                : at[2] / (y->ne[2] / weight->ne[2]);
    if (w2 < 0)
        return (struct qt_expected){0};
    const char *row = qt_row_at(weight, at[0], w2, at[3] / (y->ne[3] / weight->ne[3]));
    const float *column = (const float *)qt_row_at(x, at[1] % x->ne[1], at[2], at[3]);
    // The contract allows k/16 + 8 roundings or more, and the host's dequantizer makes two more.
    const int64_t k = shape->sizes[QT_K];
    const double roundings = (double)k / 16 + 8;
    const double tolerance = (task->variant->precise ? qt_precise_reference : qt_matmul_reference)(
                                 shape->format, row, column, k)
                                 .tolerance;
    return (struct qt_expected){host_dot(traits, task, row, column),
                                tolerance * (roundings + 2) / roundings};
}
