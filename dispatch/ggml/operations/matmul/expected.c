// One output of a product, by the host's own dequantizer, in float64.
#include "dispatch/ggml/operations/matmul/nodes.h"

#include "variants/matmul/reference.h"

static double host_dot(const struct ggml_type_traits *traits, const struct qt_shape *shape,
                       const char *row, const float *x) {
    const int activation_block = qt_formats[shape->format].activation_block;
    double sum = 0;
    for (int64_t start = 0; start < shape->sizes[QT_K]; start += QT_SUPERBLOCK) {
        const int depth = (int)QT_MIN(QT_SUPERBLOCK, shape->sizes[QT_K] - start);
        float weights[QT_SUPERBLOCK];
        traits->to_float(row + qt_row_bytes(shape->format, start), weights, depth);
        for (int block = 0; block < depth; block += activation_block) {
            int8_t q[QT_SUPERBLOCK];
            const double scale = qt_quantize_block(x + start + block, activation_block, q);
            for (int i = 0; i < activation_block; i++)
                sum += scale * q[i] * weights[block + i];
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
        !traits->to_float)
        return (struct qt_expected){.tolerance = -1};
    const int64_t w2 = shape->sizes[QT_EXPERTS] ? qt_expert_of(y, at[1], at[2])
                                                : at[2] / (y->ne[2] / weight->ne[2]);
    if (w2 < 0)
        return (struct qt_expected){0};
    const char *row = qt_row_at(weight, at[0], w2, at[3] / (y->ne[3] / weight->ne[3]));
    const float *column = (const float *)qt_row_at(x, at[1] % x->ne[1], at[2], at[3]);
    // The contract allows k/16 + 8 roundings, and the host's dequantizer makes two more.
    const int64_t k = shape->sizes[QT_K];
    const double roundings = (double)k / 16 + 8;
    const double tolerance = qt_matmul_reference(shape->format, row, column, k).tolerance;
    return (struct qt_expected){host_dot(traits, shape, row, column),
                                tolerance * (roundings + 2) / roundings};
}
