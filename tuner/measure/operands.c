#include "tuner/measure/operands.h"

#include "tuner/cli/output.h"
#include "variants/matmul/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COPIES = 4096, EXACT_SAMPLES = 96, ROUGH_SAMPLES = 32 };

// ik_llama.cpp requantizes weights, which costs it a few percent on random ones.
static const double ROUGH_TOLERANCE = 0.2;

void qt_reply_problem(struct qt_reply *reply, enum qt_verdict verdict, const char *format, ...) {
    reply->verdict = verdict;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reply->problem, sizeof reply->problem, format, arguments);
    va_end(arguments);
}

bool qt_operands_hold(const struct qt_operands *operands, const struct qt_subject *subject) {
    const struct qt_subject *held = &operands->subject;
    return held->group == subject->group && held->rows == subject->rows &&
           held->matrices == subject->matrices && held->rotation_bytes == subject->rotation_bytes;
}

static void *renew(void *old, size_t bytes) {
    free(old);
    return qt_need(aligned_alloc(QT_LINE, QT_DIV_UP(bytes, QT_LINE) * QT_LINE));
}

// A weight that is not finite would make every variant look wrong.
static bool has_finite_scales(const struct qt_operands *operands) {
    const struct qt_format *f = &qt_formats[operands->format];
    const int64_t weights = operands->all_rows * operands->k;
    for (int64_t start = 0; start < weights; start += QT_SUPERBLOCK) {
        const int count = (int)QT_MIN(weights - start, QT_SUPERBLOCK);
        struct qt_block block;
        qt_decode(f->id, operands->weights + qt_row_bytes(f->id, start), count, &block);
        for (int i = 0; i < count; i += f->span)
            if (!isfinite(qt_block_scale(f, &block, i) + qt_block_min(f, &block, i)))
                return false;
    }
    return true;
}

static bool load_weights(struct qt_operands *operands, const struct qt_subject *subject,
                         struct qt_reply *reply) {
    const struct qt_model_group *group = subject->group;
    operands->subject = (struct qt_subject){0};
    operands->format = group->format;
    operands->k = group->k;
    operands->all_rows = subject->rows * subject->matrices;
    operands->n = 0;
    const int64_t weights = operands->all_rows * group->k;
    operands->weights = renew(operands->weights, qt_row_bytes(group->format, weights));
    struct qt_model_error error;
    if (!group->path) {
        qt_random_weights(group->format, &(uint64_t){1}, operands->weights, weights);
    } else if (!qt_model_read_rows(group, operands->all_rows, operands->weights, &error)) {
        qt_reply_problem(reply, QT_VERDICT_ERROR, "%s", error.text);
        return false;
    }
    operands->subject = *subject;
    return true;
}

bool qt_operands_prepare(struct qt_operands *operands, const struct qt_trial *trial,
                         struct qt_reply *reply) {
    if (!qt_operands_hold(operands, &trial->subject) &&
        !load_weights(operands, &trial->subject, reply))
        return false;
    if (operands->n == trial->n && operands->one_hot == trial->one_hot)
        return true;
    const int64_t n = operands->n = trial->n, k = operands->k;
    operands->one_hot = trial->one_hot;
    operands->x = renew(operands->x, n * k * sizeof(float));
    operands->y = renew(operands->y, n * operands->all_rows * sizeof(float));
    if (trial->one_hot)
        for (int64_t i = 0; i < n * k; i++)
            operands->x[i] = i / k % k == i % k;
    else
        qt_random_activations(&(uint64_t){2}, operands->x, n * k);
    return true;
}

int qt_copy_count(const struct qt_subject *subject, size_t bytes) {
    const size_t copies = (subject->rotation_bytes + bytes / 2) / bytes;
    return (int)QT_MAX(1, QT_MIN(copies, MOST_COPIES));
}

void qt_operands_spoil(struct qt_operands *operands) {
    memset(operands->y, 0xff, operands->n * operands->all_rows * sizeof(float));
}

static bool is_all_finite(const struct qt_operands *operands, struct qt_reply *reply) {
    const struct qt_model_group *group = operands->subject.group;
    for (int64_t i = 0; i < operands->n * operands->all_rows; i++) {
        if (isfinite(operands->y[i]))
            continue;
        if (group->path && !has_finite_scales(operands))
            qt_reply_problem(reply, QT_VERDICT_ERROR,
                             "%s: tensor %s holds weights that are not finite; the file is damaged",
                             group->path, group->name);
        else
            qt_reply_problem(reply, QT_VERDICT_FAILED, "wrong result: output %lld is %g",
                             (long long)i, operands->y[i]);
        return false;
    }
    return true;
}

void qt_check_exactly(const struct qt_operands *operands, bool exhaustive, struct qt_reply *reply) {
    const struct qt_product product = {.n = operands->n,
                                       .x = operands->x,
                                       .y = operands->y,
                                       .x_stride = operands->k,
                                       .y_stride = operands->all_rows};
    const struct qt_matmul_problem problem = {
        .format = operands->format, .m = operands->all_rows, .k = operands->k};
    struct qt_mismatch wrong;
    if (is_all_finite(operands, reply) &&
        !qt_check_product(&problem, &product, operands->weights,
                          qt_row_bytes(operands->format, operands->k),
                          exhaustive ? 0 : EXACT_SAMPLES, &wrong))
        qt_reply_problem(
            reply, QT_VERDICT_FAILED, "wrong result: row %lld, column %lld is %.9g, not %.9g",
            (long long)wrong.row, (long long)wrong.column, wrong.got, wrong.expected.value);
}

void qt_check_roughly(const struct qt_operands *operands, struct qt_reply *reply) {
    if (!is_all_finite(operands, reply))
        return;
    const int64_t m = operands->all_rows, k = operands->k;
    uint64_t state = 3;
    double error = 0, size = 0;
    for (int i = 0; i < ROUGH_SAMPLES; i++) {
        const int64_t at = (int64_t)(qt_random(&state) % (uint64_t)(m * operands->n));
        const uint8_t *row = operands->weights + qt_row_bytes(operands->format, at % m * k);
        const double right = qt_matmul_reference(operands->format, row, operands->x + at / m * k, k).value;
        error += fabs(operands->y[at] - right);
        size += fabs(right);
    }
    if (error > ROUGH_TOLERANCE * size)
        qt_reply_problem(reply, QT_VERDICT_FAILED, "wrong result: off by %.0f%%",
                         100 * error / size);
}
