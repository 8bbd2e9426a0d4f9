#include "tuner/measure/operands.h"

#include "tuner/cli/output.h"
#include "tuner/measure/clock.h"
#include "variants/random/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_COPY_BYTES = 16 << 10, LEAST_SAMPLES = 24, ROUGH_SAMPLES = 32, ALIGNMENT = 64 };
static const double REFERENCE_SECONDS = 0.01;

// ik_llama.cpp requantizes weights, which costs it a few percent on random ones.
static const double ROUGH_TOLERANCE = 0.2;

void qt_reply_problem(struct qt_reply *reply, enum qt_verdict verdict, const char *format, ...) {
    reply->verdict = verdict;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reply->problem, sizeof reply->problem, format, arguments);
    va_end(arguments);
}

bool qt_operands_serve(const struct qt_trial_operands *last, const struct qt_trial *trial) {
    return last->operands.stored && !qt_compare_shapes(&last->trial.shape, &trial->shape) &&
           last->trial.weights == trial->weights &&
           last->trial.rotation_bytes == trial->rotation_bytes;
}

static void *renew(const void *old, size_t bytes) {
    free((void *)old);
    return qt_need(aligned_alloc(ALIGNMENT, QT_DIV_UP(bytes, ALIGNMENT) * ALIGNMENT));
}

static int64_t output_count(const struct qt_operands *operands) {
    return qt_output_count(&operands->shape, operands->n);
}

bool qt_operands_prepare(struct qt_trial_operands *last, const struct qt_trial *trial,
                         struct qt_reply *reply) {
    const struct qt_shape *shape = &trial->shape;
    const struct qt_operation *operation = shape->operation;
    struct qt_operands *operands = &last->operands;
    if (!qt_operands_serve(last, trial)) {
        const size_t bytes = operation->stored_bytes(shape, QT_HOLD_NATIVE);
        void *stored = renew(operands->stored, bytes);
        *operands =
            (struct qt_operands){*shape, 0, stored, operands->input, .output = operands->output};
        struct qt_model_error error;
        if (!trial->weights) {
            operation->make_stored(shape, stored);
        } else if (!qt_model_read_rows(
                       trial->weights,
                       (int64_t)(bytes / qt_row_bytes(trial->weights->format, trial->weights->k)),
                       stored, &error)) {
            qt_reply_problem(reply, QT_VERDICT_ERROR, "%s", error.text);
            return false; // and the worker is ended
        }
    }
    if (operands->n != trial->n || last->trial.one_hot != trial->one_hot) {
        void *input = renew(operands->input, operation->input_bytes(shape, trial->n));
        operation->make_input(shape, trial->n, trial->one_hot, input);
        memset(last->expected_count, 0, sizeof last->expected_count);
        operands->n = trial->n;
        operands->input = input;
        operands->output = renew(operands->output, output_count(operands) * sizeof(float));
    }
    last->trial = *trial;
    return true;
}

int qt_copy_count(const struct qt_trial *trial, size_t bytes) {
    // A model whose matrices are smaller than this fits a cache itself.
    bytes = QT_MAX(bytes, (size_t)LEAST_COPY_BYTES);
    return (int)QT_MAX(1, (trial->rotation_bytes + bytes / 2) / bytes);
}

void qt_spoil_output(const struct qt_operands *operands) {
    memset(operands->output, 0xff, output_count(operands) * sizeof(float));
}

static struct qt_expected expected_at(const struct qt_operands *operands, int64_t at) {
    const int64_t rows = operands->shape.operation->output_rows(&operands->shape);
    return operands->shape.operation->reference(operands, at % rows, at / rows);
}

// A worker makes one kind of check, which asks for the same outputs in the same order each time.
// NULL where the reference is so slow that the samples so far must do.
static const struct qt_expected *expected_sample(struct qt_trial_operands *run, int index,
                                                 int64_t at, double start) {
    const bool precise = run->operands.precise;
    if (index == run->expected_count[precise]) {
        if (index >= LEAST_SAMPLES && qt_now() > start + REFERENCE_SECONDS)
            return NULL;
        run->expected[precise][run->expected_count[precise]++] = expected_at(&run->operands, at);
    }
    return &run->expected[precise][index];
}

// A weight that is not finite would make every candidate look wrong.
static bool is_all_finite(const struct qt_trial_operands *run, struct qt_reply *reply) {
    const struct qt_model_group *weights = run->trial.weights;
    const float *output = run->operands.output;
    for (int64_t i = 0, count = output_count(&run->operands); i < count; i++) {
        if (isfinite(output[i]))
            continue;
        if (weights && !isfinite(expected_at(&run->operands, i).value))
            qt_reply_problem(reply, QT_VERDICT_ERROR,
                             "%s: tensor %s holds weights that are not finite; the file is damaged",
                             weights->path, weights->name);
        else
            qt_reply_problem(reply, QT_VERDICT_FAILED, "wrong result: output %lld is %g",
                             (long long)i, output[i]);
        return false;
    }
    return true;
}

// A sample starts with the four corners, where ragged edges end.
void qt_check_exactly(struct qt_trial_operands *run, struct qt_reply *reply) {
    const struct qt_operands *operands = &run->operands;
    const int64_t count = output_count(operands);
    const int64_t rows = operands->shape.operation->output_rows(&operands->shape);
    const int64_t corners[] = {0, rows - 1, count - rows, count - 1};
    const bool all = run->trial.exhaustive || count <= QT_CHECKED_SAMPLES;
    uint64_t state = (uint64_t)count;
    if (!is_all_finite(run, reply))
        return;
    const double start = qt_now();
    for (int64_t i = 0; i < (all ? count : QT_CHECKED_SAMPLES); i++) {
        const int64_t at = all ? i : i < 4 ? corners[i] : (int64_t)(qt_random(&state) % count);
        const struct qt_expected *sample = all ? NULL : expected_sample(run, (int)i, at, start);
        if (!all && !sample)
            return;
        const struct qt_expected expected = all ? expected_at(operands, at) : *sample;
        if (fabs(operands->output[at] - expected.value) <= expected.tolerance)
            continue;
        qt_reply_problem(
            reply, QT_VERDICT_FAILED, "wrong result: row %lld, column %lld is %.9g, not %.9g",
            (long long)(at % rows), (long long)(at / rows), operands->output[at], expected.value);
        return;
    }
}

void qt_check_roughly(struct qt_trial_operands *run, struct qt_reply *reply) {
    if (!is_all_finite(run, reply))
        return;
    uint64_t state = 3;
    double error = 0, size = 0;
    for (int i = 0; i < ROUGH_SAMPLES; i++) {
        const int64_t at = (int64_t)(qt_random(&state) % (uint64_t)output_count(&run->operands));
        const double right = expected_sample(run, i, at, INFINITY)->value;
        error += fabs(run->operands.output[at] - right);
        size += fabs(right);
    }
    if (error > ROUGH_TOLERANCE * size)
        qt_reply_problem(reply, QT_VERDICT_FAILED, "wrong result: off by %.0f%%",
                         100 * error / size);
}
