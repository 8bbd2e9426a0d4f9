// The kernels of the gated delta rule. A head's state is a square matrix M, with a row for each
// value and a column for each channel of a key. With a = exp(gate), a token does this:
//
//     M = M diag(a)      delta = beta (v - M k)      M += delta k'      output = scale M q
//
// No row depends on another, so a job may have any run of rows.
#pragma once

#include <stdbool.h>

#include "kernels/units/units.h"

enum {
    QT_DELTA_GRAIN = 32, // a head's size, and a job's rows, are multiples of this
    QT_DELTA_MAX_SIZE = 256,
    QT_DELTA_MAX_CHUNK = 32, // tokens
};

// `v` and `output` start at the job's first row.
struct qt_delta_token {
    const float *q, *k, *v;
    const float *gate; // one, or one for each channel
    float beta;
    float *output;
};

// The rows of these have the head's size, and follow one another without gaps.
struct qt_delta_scratch {
    float decays[(QT_DELTA_MAX_CHUNK + 1) * QT_DELTA_MAX_SIZE];
    float probes[2 * QT_DELTA_MAX_CHUNK * QT_DELTA_MAX_SIZE];
    float keys[QT_DELTA_MAX_CHUNK * QT_DELTA_MAX_SIZE];
    float overlaps[QT_DELTA_MAX_CHUNK][2 * QT_DELTA_MAX_CHUNK];
    float state[QT_DELTA_MAX_SIZE * QT_DELTA_MAX_SIZE];
};

struct qt_delta_job {
    int size, rows;
    bool has_channel_gates;
    float scale;
    struct qt_delta_scratch *scratch; // 64-byte aligned
};

struct qt_delta_kernel {
    // One token, on rows as ggml keeps them. `from` may be `to`.
    void (*step)(const struct qt_delta_job *job, const struct qt_delta_token *token,
                 const float *from, float *to);

    // Chunks of tokens, on a state that lies in the scratch between the first call and the last.
    void (*load_state)(const struct qt_delta_job *job, const float *from);
    void (*chunk)(const struct qt_delta_job *job, const struct qt_delta_token *tokens, int count);
    void (*store_state)(const struct qt_delta_job *job, float *to);
};

QT_DECLARE_FOR_UNITS(qt_delta_kernel)
