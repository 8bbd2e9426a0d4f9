// The gated delta rule of recurrent layers. kernels/delta_net/kernel.h has its algebra.
#pragma once

#include "kernels/delta_net/kernel.h"
#include "variants/threads/workspace.h"
#include "variants/units/registry.h"

extern const struct qt_operation qt_delta_net_operation;

// The sizes of a shape. Its n counts the tokens of one sequence.
enum { QT_DELTA_SIZE, QT_DELTA_HEADS, QT_DELTA_CHANNEL_GATES };

static inline struct qt_shape qt_delta_shape(int64_t size, int64_t heads, bool has_channel_gates) {
    return (struct qt_shape){&qt_delta_net_operation, 0, {size, heads, has_channel_gates}};
}

// A vector for each token and head. Head h reads that of h % heads, and neighbouring sequences may
// share one. Strides count bytes.
struct qt_delta_input {
    const void *data;
    int heads, sequences;
    size_t head_stride, token_stride, sequence_stride;
};

struct qt_delta_problem {
    int size, heads, sequences;
    int64_t n; // 1 or more
    bool has_channel_gates;
    struct qt_delta_input q, k, v, gates, betas;
    const float *state; // [sequence][head][row][channel]
    float *output;      // [sequence][token][head][row]
    // So many states: the last one, that of one token earlier, and so on. Those from before the
    // first token are not written. A single one may take the place of the old state.
    float *new_states;
    int snapshots;
};

static inline const float *qt_delta_vector(const struct qt_delta_problem *p,
                                           const struct qt_delta_input *input, int sequence,
                                           int head, int64_t token) {
    return (const float *)((const char *)input->data + head % input->heads * input->head_stride +
                           token * input->token_stride +
                           sequence / (p->sequences / input->sequences) * input->sequence_stride);
}

static inline size_t qt_delta_output_floats(const struct qt_delta_problem *p) {
    return (size_t)p->sequences * p->n * p->heads * p->size;
}

static inline size_t qt_delta_state_floats(const struct qt_delta_problem *p) {
    return (size_t)p->sequences * p->heads * p->size * p->size;
}

static inline bool qt_delta_reserve(struct qt_workspace *workspace, int threads) {
    return qt_workspace_reserve(workspace, sizeof(struct qt_delta_scratch), 0, threads);
}

// Threads 0 to nth - 1 all call this. A family's setting is its chunk, or 0 if it has none.
void qt_delta_drive(const struct qt_unit_variant *variant, const struct qt_delta_problem *problem,
                    struct qt_workspace *workspace, int ith, int nth);

// The float at an index of the outputs, which the new states follow.
// Its size may be any, up to QT_DELTA_MAX_SIZE. A snapshot
// that is not written has an infinite tolerance.
struct qt_expected qt_delta_expected(const struct qt_delta_problem *problem, size_t index);
