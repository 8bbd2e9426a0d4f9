#include "dispatch/ggml/graph/check.h"

#include "dispatch/ggml/process/stats.h"
#include "variants/random/random.h"

#include <inttypes.h>
#include <math.h>

// Reported for an output that is no number, or that had to be exact.
#define HUGE_ERROR 1e30

static double error_over_tolerance(float got, struct qt_expected expected) {
    if (isinf(expected.tolerance) && expected.value == 0) // it need not be written
        return 0;
    if (!isfinite(expected.value))
        return isfinite(got) ? HUGE_ERROR : 0;
    const double error = fabs(got - expected.value);
    return error == 0 ? 0 : fmin(error / expected.tolerance, HUGE_ERROR);
}

// The last output comes first: ragged edges end there.
static void place_sample(const struct ggml_tensor *y, int sample, uint64_t *state, int64_t at[4]) {
    for (int i = 0; i < 4; i++)
        at[i] = sample ? (int64_t)(qt_random(state) % (uint64_t)y->ne[i]) : y->ne[i] - 1;
}

void qt_choose_samples(const struct qt_task *task, struct qt_samples *samples) {
    static atomic_uint_fast64_t checked; // so that each run samples other outputs
    uint64_t state = samples->seed = checked++ << 32;
    samples->count = task->run->check_samples;
    if (!task->node.adapter->may_overwrite_input)
        return;
    samples->count = QT_MIN(samples->count, QT_MOST_EARLY_SAMPLES);
    for (int sample = 0; sample < samples->count; sample++) {
        int64_t at[4];
        place_sample(task->node.tensor, sample, &state, at);
        samples->early[sample] = task->node.adapter->expected(task, at);
    }
}

void qt_check_task(const struct qt_task *task, const struct qt_samples *samples) {
    const struct ggml_tensor *y = task->node.tensor;
    const struct qt_shape *shape = &task->node.shape;
    const char *name = task->weight ? y->src[0]->name : y->name;
    struct qt_error failure = {""};
    uint64_t state = samples->seed;
    int64_t failures = 0;
    double worst = 0;
    for (int sample = 0; sample < samples->count; sample++) {
        int64_t at[4];
        place_sample(y, sample, &state, at);
        const float got = ((const float *)qt_row_at(y, at[1], at[2], at[3]))[at[0]];
        const struct qt_expected expected = task->node.adapter->may_overwrite_input
                                                ? samples->early[sample]
                                                : task->node.adapter->expected(task, at);
        if (expected.tolerance < 0) {
            qt_fail(&failure, "the host has no dequantizer for %s", qt_format_name(shape));
            qt_count_check(shape->operation, 0, 1, 0, failure.text);
            return;
        }
        const double error = error_over_tolerance(got, expected);
        worst = fmax(worst, error);
        if (error > 1 && !failures++)
            qt_fail(&failure,
                    "%.64s (%s) by %s: output [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                    "] is %.9g, not %.9g within %.3g",
                    name, qt_format_name(shape), task->variant->name, at[0], at[1], at[2], at[3],
                    got, expected.value, expected.tolerance);
    }
    qt_count_check(shape->operation, samples->count, failures, worst, failure.text);
    // A fusion without a node of its own has only its parts' outputs, which count with those.
    if (task->fusion.variant)
        qt_count_check(task->fusion.operation, 0, 0, 0, "");
}
