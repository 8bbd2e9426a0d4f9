// A block in float64, with the bounds of its products carried through the GLU and through down.
#include <math.h>

#include "variants/block/operands.h"
#include "variants/matmul/reference.h"

static double sigmoid_argument(const struct qt_glu *glu, double g) {
    switch (glu->kind) {
    case QT_GEGLU:
        return QT_GELU_SLOPE * (g + QT_GELU_CUBE * g * g * g);
    case QT_GEGLU_QUICK:
        return QT_QUICK_GELU_SLOPE * g;
    case QT_SWIGLU_OAI:
        return glu->alpha * g;
    default:
        return g;
    }
}

// No activation is steeper than STEEPEST. The exponential magnifies the rounding of its argument,
// and one that overflows makes an output zero.
struct qt_expected qt_glu_expected(const struct qt_glu *glu, struct qt_expected gate,
                                   struct qt_expected up) {
    const double STEEPEST = 1.13;
    double g = gate.value, u = up.value;
    if (glu->kind == QT_SWIGLU_CLAMP || glu->kind == QT_SWIGLU_OAI) {
        g = g > glu->limit ? glu->limit : g;
        u = u > glu->limit ? glu->limit : u < -glu->limit ? -glu->limit : u;
    }
    u += glu->kind == QT_SWIGLU_OAI;
    const double z = sigmoid_argument(glu, g);
    const double active = glu->kind == QT_REGLU ? fmax(g, 0) : g / (1 + exp(-z));
    const double value = glu->kind == QT_REGLU && !(g > 0) ? 0 : active * u;
    const double roundings = z < -87 ? 0x1p24 : 8 + 6 * fmax(-z, 0);
    return (struct qt_expected){value, STEEPEST * gate.tolerance * (fabs(u) + up.tolerance) +
                                           fabs(active) * up.tolerance +
                                           roundings * 0x1p-24 * fabs(value) + 0x1p-126};
}

static const uint8_t *row_of(const struct qt_operands *operands, struct qt_block_matrix matrix,
                             int64_t row) {
    return (const uint8_t *)operands->stored + matrix.native_offset +
           row % matrix.m % QT_BLOCK_PERIOD * qt_row_bytes(operands->shape.format, matrix.k);
}

static struct qt_expected product(const struct qt_operands *operands, int index, int64_t row,
                                  int64_t column) {
    const struct qt_block_matrix matrix = qt_block_matrix_of(&operands->shape, index);
    return qt_matmul_reference(operands->shape.format, row_of(operands, matrix, row),
                               (const float *)operands->input + column * matrix.k, matrix.k);
}

static struct qt_expected hidden_value(const struct qt_operands *operands, int64_t row,
                                       int64_t column) {
    return qt_glu_expected(&qt_usual_glu, product(operands, 0, row, column),
                           product(operands, 1, row, column));
}

// All outputs of a column need the same hidden values, and one shape always has the same operands.
static const struct qt_expected *hidden_period(const struct qt_operands *operands, int64_t column) {
    static _Thread_local struct {
        struct qt_shape shape;
        int64_t column;
        struct qt_expected at[QT_BLOCK_PERIOD];
    } last;
    if (!last.shape.operation || qt_compare_shapes(&last.shape, &operands->shape) ||
        last.column != column) {
        for (int row = 0; row < QT_BLOCK_PERIOD; row++)
            last.at[row] = hidden_value(operands, row, column);
        last.shape = operands->shape;
        last.column = column;
    }
    return last.at;
}

// How far each of a block of activations may end up from its rounded reference. One that lies near
// the middle between two steps may round to either.
static void find_slack(const struct qt_format *f, const float *x, int count, double *slack) {
    double largest = 0, worst = 0;
    for (int i = 0; i < count; i++) {
        largest = fmax(largest, fabsf(x[i]));
        worst = fmax(worst, slack[i]);
    }
    const double step = largest / 127;
    for (int i = 0; i < count; i++) {
        const double steps = fabsf(x[i]) / step, drift = worst * (steps + 1) / 127;
        const bool may_flip = fabs(steps - floor(steps) - 0.5) * step <= slack[i] + drift;
        if (f->is_float)
            slack[i] += f->id == QT_BF16 ? 0x1p-7 * (fabsf(x[i]) + slack[i]) : 0;
        else
            slack[i] = drift + (may_flip ? step + slack[i] + drift : 0);
    }
}

static struct qt_expected down_value(const struct qt_operands *operands, int64_t row,
                                     int64_t column) {
    const struct qt_block_matrix down = qt_block_matrix_of(&operands->shape, 2);
    const struct qt_format *f = &qt_formats[operands->shape.format];
    const struct qt_expected *hidden = hidden_period(operands, column);
    struct qt_expected sum = {0};
    double sums_tolerance = 0;
    for (int64_t start = 0; start < down.k; start += QT_SUPERBLOCK) {
        const int count = (int)QT_MIN(down.k - start, QT_SUPERBLOCK);
        const int block = f->is_float ? count : f->activation_block;
        const uint8_t *blocks = row_of(operands, down, row) + qt_row_bytes(f->id, start);
        float x[QT_SUPERBLOCK] = {0}, weights[QT_SUPERBLOCK];
        double slack[QT_SUPERBLOCK] = {0};
        for (int i = 0; i < count; i++) {
            const struct qt_expected value = hidden[(start + i) % QT_BLOCK_PERIOD];
            x[i] = (float)value.value;
            slack[i] = value.tolerance + 0x1p-22 * fabs(value.value);
        }
        for (int i = 0; i < count; i += block)
            find_slack(f, x + i, block, slack + i);
        qt_dequantize(f->id, blocks, count, weights);
        for (int i = 0; i < count; i++)
            sum.tolerance += fabsf(weights[i]) * slack[i];
        const struct qt_expected part = qt_matmul_reference(f->id, blocks, x, count);
        sum.value += part.value;
        sums_tolerance += part.tolerance * (double)down.k / count;
    }
    sum.tolerance += sums_tolerance;
    return sum;
}

struct qt_expected qt_block_expected(const struct qt_operands *operands, int64_t row,
                                     int64_t column) {
    const int64_t *sizes = operands->shape.sizes, m = sizes[QT_BLOCK_M];
    if (sizes[QT_BLOCK_IS_QKV])
        return row < m ? product(operands, 0, row, column)
                       : product(operands, 1 + (int)((row - m) / sizes[QT_BLOCK_OTHER_M]), row - m,
                                 column);
    return (qt_block_matrix_of(&operands->shape, 2).m ? down_value : hidden_value)(operands, row,
                                                                                   column);
}
