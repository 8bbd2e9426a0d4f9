// A trial's weights, activations and outputs, and the check of a result.
#pragma once

#include "tuner/measure/trial.h"

// The subject's matrices lie one above the other and share the activations, so y is also the
// product of one tall matrix.
struct qt_operands {
    struct qt_subject subject;
    enum qt_format_id format;
    int64_t k, all_rows;
    uint8_t *weights;
    int n;
    bool one_hot;
    float *x, *y;
};

bool qt_operands_hold(const struct qt_operands *operands, const struct qt_subject *subject);

// Keeps what it can of the last trial's. False with the reply set if the model cannot be read.
bool qt_operands_prepare(struct qt_operands *operands, const struct qt_trial *trial,
                         struct qt_reply *reply);

// Copies of `bytes` each that the subject rotates through.
int qt_copy_count(const struct qt_subject *subject, size_t bytes);

// Fills y with NaN, so that an output which is never written fails the check.
void qt_operands_spoil(struct qt_operands *operands);

// Each sets the reply's verdict and problem if y is wrong. The first holds it to the numerical
// contract; the second only to being the right product, as ggml rounds in its own ways.
void qt_check_exactly(const struct qt_operands *operands, bool exhaustive, struct qt_reply *reply);
void qt_check_roughly(const struct qt_operands *operands, struct qt_reply *reply);

__attribute__((format(printf, 3, 4))) void
qt_reply_problem(struct qt_reply *reply, enum qt_verdict verdict, const char *format, ...);
