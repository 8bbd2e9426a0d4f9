#include "variants/matmul/operands.h"

#include "variants/matmul/reference.h"

static int64_t matrices_of(const struct qt_shape *shape) {
    return QT_MAX(shape->sizes[QT_EXPERTS], 1);
}

static size_t matrix_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    return qt_matrix_bytes(shape->format, (enum qt_layout)hold, shape->sizes[QT_M],
                           shape->sizes[QT_K]);
}

// Each pack starts on a cache line, and a file's matrices have no gaps between them.
static size_t matrix_stride(const struct qt_shape *shape, enum qt_hold hold) {
    const size_t bytes = matrix_bytes(shape, hold);
    return hold == QT_HOLD_NATIVE ? bytes : QT_DIV_UP(bytes, QT_LINE) * QT_LINE;
}

size_t qt_matmul_stored_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    return (matrices_of(shape) - 1) * matrix_stride(shape, hold) + matrix_bytes(shape, hold);
}

size_t qt_matmul_input_bytes(const struct qt_shape *shape, int64_t n) {
    return n * shape->sizes[QT_K] * sizeof(float);
}

int64_t qt_matmul_output_rows(const struct qt_shape *shape) {
    return shape->sizes[QT_M] * matrices_of(shape);
}

void qt_matmul_make_stored(const struct qt_shape *shape, void *native) {
    qt_random_weights(shape->format, &(uint64_t){1}, native,
                      qt_matmul_output_rows(shape) * shape->sizes[QT_K]);
}

// One-hot column j is 1 at depth j and 0 elsewhere.
void qt_matmul_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input) {
    const int64_t k = shape->sizes[QT_K];
    float *x = input;
    for (int64_t i = 0; one_hot && i < n * k; i++)
        x[i] = i / k % k == i % k;
    if (!one_hot)
        qt_random_activations(&(uint64_t){2}, x, n * k);
}

void qt_matmul_pack(const struct qt_shape *shape, enum qt_hold hold, const void *native, void *out,
                    int ith, int nth) {
    const int64_t m = shape->sizes[QT_M], k = shape->sizes[QT_K];
    for (int64_t i = 0; i < matrices_of(shape); i++)
        qt_pack(shape->format, (enum qt_layout)hold,
                (const uint8_t *)native + i * matrix_stride(shape, QT_HOLD_NATIVE),
                qt_row_bytes(shape->format, k), m, k,
                (uint8_t *)out + i * matrix_stride(shape, hold), ith, nth);
}

void qt_matmul_run_on(const struct qt_candidate *variant, const struct qt_operands *operands,
                      struct qt_workspace *workspace, int ith, int nth) {
    const struct qt_shape *shape = &operands->shape;
    const int64_t m = shape->sizes[QT_M], k = shape->sizes[QT_K];
    const size_t stride = matrix_stride(shape, variant->hold);
    struct qt_product products[QT_MAX_SAMPLED_EXPERTS];
    const struct qt_matmul_problem problem = {.format = shape->format,
                                              .m = m,
                                              .k = k,
                                              .row_stride = qt_row_bytes(shape->format, k),
                                              .products = products,
                                              .product_count = (int)matrices_of(shape),
                                              .sources = {operands->input, operands->n, k},
                                              .parameters = operands->parameters};
    for (int i = 0; i < problem.product_count; i++)
        products[i] = (struct qt_product){.weights = (const uint8_t *)operands->stored + i * stride,
                                          .n = operands->n,
                                          .x = operands->input,
                                          .y = operands->output + i * m,
                                          .x_stride = k,
                                          .y_stride = qt_matmul_output_rows(shape)};
    qt_matmul_run(qt_matmul_variant_of(variant), &problem, workspace, ith, nth);
}

struct qt_expected qt_matmul_expected(const struct qt_operands *operands, int64_t row,
                                      int64_t column) {
    const enum qt_format_id format = operands->shape.format;
    const int64_t k = operands->shape.sizes[QT_K];
    return (operands->precise ? qt_precise_reference : qt_matmul_reference)(
        format, (const uint8_t *)operands->stored + row * qt_row_bytes(format, k),
        (const float *)operands->input + column * k, k);
}
