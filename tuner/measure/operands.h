// A trial's operands inside a worker, and the check of a result.
#pragma once

#include "tuner/measure/trial.h"

enum { QT_CHECKED_SAMPLES = 96 };

// It starts out zeroed. The stored operand is native.
struct qt_trial_operands {
    struct qt_trial trial;
    struct qt_operands operands;
    // The reference can take far longer than a run, so all candidates share the outputs that it
    // has given: without and with `precise`.
    struct qt_expected expected[2][QT_CHECKED_SAMPLES];
    int expected_count[2];
};

// Whether the trial has the stored operand, and the copies of it, that the last one had.
bool qt_operands_serve(const struct qt_trial_operands *last, const struct qt_trial *trial);

// Keeps what it can of the last trial's. False with the reply set if the model cannot be read.
bool qt_operands_prepare(struct qt_trial_operands *last, const struct qt_trial *trial,
                         struct qt_reply *reply);

// Copies of `bytes` each that a trial rotates through.
int qt_copy_count(const struct qt_trial *trial, size_t bytes);

// Fills the output with NaN, so that one which is never written fails the check.
void qt_spoil_output(const struct qt_operands *operands);

// Each sets the reply's verdict and problem if the output is wrong. The first applies the
// operation's own tolerance. The second asks only for the right result, as ggml rounds in its ways.
void qt_check_exactly(struct qt_trial_operands *run, struct qt_reply *reply);
void qt_check_roughly(struct qt_trial_operands *run, struct qt_reply *reply);

__attribute__((format(printf, 3, 4))) void
qt_reply_problem(struct qt_reply *reply, enum qt_verdict verdict, const char *format, ...);
