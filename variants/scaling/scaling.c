// The driver of scaling, and its reference.
#include "variants/scaling/scaling.h"

#include <math.h>

static const struct qt_scaling_kernel *const kernels[] = {QT_FOR_UNITS(qt_scaling_kernel)};

static const float *row_at(const struct qt_scaling_problem *p, const int64_t at[3]) {
    return (const float *)((const char *)p->x + at[0] * p->x_strides[0] + at[1] * p->x_strides[1] +
                           at[2] * p->x_strides[2]);
}

static void place_of(const struct qt_scaling_problem *p, int64_t row, int64_t at[3]) {
    for (int i = 0; i < 3; row /= p->counts[i++])
        at[i] = row % p->counts[i];
}

// A thread gets the run of rows that ggml's own nodes give it, and may find them in its cache.
void qt_scaling_drive(const struct qt_unit_variant *variant, const struct qt_scaling_problem *p,
                      int ith, int nth) {
    const struct qt_scaling_kernel *kernel = kernels[variant->unit];
    const int64_t rows = p->counts[0] * p->counts[1] * p->counts[2], each = QT_DIV_UP(rows, nth);
    int64_t at[3];
    place_of(p, ith * each, at);
    for (int64_t row = ith * each; row < QT_MIN(rows, (ith + 1) * each); row++) {
        const float *x = row_at(p, at);
        const float factor =
            p->factors ? p->factors[row]
                       : 1 / sqrtf((float)(kernel->sum_squares(x, p->width) / (double)p->width) +
                                   p->epsilon);
        kernel->scale(x, factor, p->weights, p->y + row * p->width, p->width);
        for (int i = 0; i < 3 && ++at[i] == p->counts[i]; i++)
            at[i] = 0;
    }
}

struct qt_expected qt_scaling_expected(const struct qt_scaling_problem *p, int64_t row,
                                       int64_t index) {
    int64_t at[3];
    place_of(p, row, at);
    const float *x = row_at(p, at);
    if (p->factors)
        return (struct qt_expected){x[index] * p->factors[row], 0};
    double squares = 0;
    for (int64_t i = 0; i < p->width; i++)
        squares += x[i] * x[i];
    const double value = x[index] / sqrt(squares / (double)p->width + p->epsilon) *
                         (p->weights ? p->weights[index] : 1);
    return (struct qt_expected){value, 6 * 0x1p-24 * fabs(value) + 0x1p-126};
}

struct qt_scaling_problem qt_scaling_problem_of(const struct qt_operands *operands) {
    const int64_t width = operands->shape.sizes[QT_ROW_WIDTH];
    const bool is_norm = operands->shape.sizes[QT_IS_NORM];
    const float *x = operands->input;
    return (struct qt_scaling_problem){.width = width,
                                       .counts = {operands->n, 1, 1},
                                       .x = x,
                                       .x_strides = {width * sizeof(float)},
                                       .y = operands->output,
                                       .factors = is_norm ? NULL : x + operands->n * width,
                                       .epsilon = 1e-6f};
}
