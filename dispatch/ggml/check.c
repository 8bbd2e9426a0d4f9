// Operands are found from the tensors, not from the lists that the product ran on, so that a wrong
// stride or expert shows too.
#include "dispatch/ggml/check.h"

#include "dispatch/ggml/stats.h"
#include "variants/matmul/reference.h"

#include <inttypes.h>
#include <math.h>

// Reported for an output that is no number, or that had to be exact.
#define HUGE_ERROR 1e30

static const char *element(const struct ggml_tensor *tensor, int64_t i1, int64_t i2, int64_t i3) {
    const size_t *nb = tensor->nb;
    return (const char *)tensor->data + i1 * nb[1] + i2 * nb[2] + i3 * nb[3];
}

static double host_dot(const struct ggml_type_traits *traits, const struct qt_shape *shape,
                       const char *row, const float *x) {
    const int activation_block = qt_formats[shape->format].activation_block;
    double sum = 0;
    for (int64_t strip = 0; strip < shape->k; strip += QT_SUPERBLOCK) {
        const int depth = (int)QT_MIN(QT_SUPERBLOCK, shape->k - strip);
        float weights[QT_SUPERBLOCK];
        traits->to_float(row + qt_row_bytes(shape->format, strip), weights, depth);
        for (int block = 0; block < depth; block += activation_block) {
            int8_t q[QT_SUPERBLOCK];
            const double scale = qt_quantize_block(x + strip + block, activation_block, q);
            for (int i = 0; i < activation_block; i++)
                sum += scale * q[i] * weights[block + i];
        }
    }
    return sum;
}

static struct qt_expected expected_at(const struct qt_task *task,
                                      const struct ggml_type_traits *traits, const int64_t at[4]) {
    const struct qt_shape *shape = &task->node.shape;
    const struct ggml_tensor *y = task->node.tensor, *weight = y->src[0], *x = y->src[1];
    const int64_t w2 =
        shape->experts ? qt_expert_of(y, at[1], at[2]) : at[2] / (y->ne[2] / weight->ne[2]);
    if (w2 < 0)
        return (struct qt_expected){0};
    const char *row = element(weight, at[0], w2, at[3] / (y->ne[3] / weight->ne[3]));
    const float *column = (const float *)element(x, at[1] % x->ne[1], at[2], at[3]);
    // The contract's k/16 + 8 roundings, and two more in the host's dequantizer.
    const double roundings = (double)shape->k / 16 + 8;
    const double tolerance = qt_matmul_reference(shape->format, row, column, shape->k).tolerance;
    return (struct qt_expected){host_dot(traits, shape, row, column),
                                tolerance * (roundings + 2) / roundings};
}

static double error_over_tolerance(float got, struct qt_expected expected) {
    if (!isfinite(expected.value))
        return isfinite(got) ? HUGE_ERROR : 0;
    const double error = fabs(got - expected.value);
    return error == 0 ? 0 : fmin(error / expected.tolerance, HUGE_ERROR);
}

void qt_check_task(const struct qt_task *task) {
    const struct ggml_tensor *y = task->node.tensor, *weight = y->src[0];
    const struct qt_format *format = &qt_formats[task->node.shape.format];
    const struct ggml_type_traits *traits = task->crew->host->ggml.get_type_traits(weight->type);
    struct qt_error failure = {""};
    if (traits->blck_size != format->block || traits->type_size != (size_t)format->block_bytes ||
        !traits->to_float) {
        qt_fail(&failure, "the host has no dequantizer for %s", format->name);
        qt_count_check(0, 1, 0, failure.text);
        return;
    }

    static atomic_uint_fast64_t checked; // so that each run samples other outputs
    uint64_t state = checked++ << 32;
    int64_t failures = 0;
    double worst = 0;
    for (int sample = 0; sample < task->crew->check_samples; sample++) {
        int64_t at[4]; // the last output first: ragged edges end there
        for (int i = 0; i < 4; i++)
            at[i] = sample ? (int64_t)(qt_random(&state) % (uint64_t)y->ne[i]) : y->ne[i] - 1;
        const float got = ((const float *)element(y, at[1], at[2], at[3]))[at[0]];
        const struct qt_expected expected = expected_at(task, traits, at);
        const double error = error_over_tolerance(got, expected);
        worst = fmax(worst, error);
        if (error > 1 && !failures++)
            qt_fail(&failure,
                    "%.64s (%s) by %s: output [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                    "] is %.9g, not %.9g within %.3g",
                    weight->name, format->name, task->variant->name, at[0], at[1], at[2], at[3],
                    got, expected.value, expected.tolerance);
    }
    qt_count_check(task->crew->check_samples, failures, worst, failure.text);
}
