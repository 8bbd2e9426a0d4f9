#include "variants/delta_net/operands.h"

#include <math.h>

#include "variants/random/random.h"

static int64_t gate_floats(const struct qt_shape *shape) {
    return shape->sizes[QT_DELTA_CHANNEL_GATES] ? shape->sizes[QT_DELTA_SIZE] : 1;
}

size_t qt_delta_stored_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    (void)hold;
    const int64_t size = shape->sizes[QT_DELTA_SIZE];
    return shape->sizes[QT_DELTA_HEADS] * size * size * sizeof(float);
}

size_t qt_delta_input_bytes(const struct qt_shape *shape, int64_t n) {
    return n * shape->sizes[QT_DELTA_HEADS] *
           (3 * shape->sizes[QT_DELTA_SIZE] + gate_floats(shape) + 1) * sizeof(float);
}

void qt_delta_make_stored(const struct qt_shape *shape, void *state) {
    qt_random_activations(&(uint64_t){1}, state,
                          (int64_t)(qt_delta_stored_bytes(shape, QT_HOLD_NATIVE) / sizeof(float)));
}

static void normalize(float *x, int64_t size) {
    float squares = 0;
    for (int64_t i = 0; i < size; i++)
        squares += x[i] * x[i];
    for (int64_t i = 0; i < size; i++)
        x[i] /= sqrtf(squares);
}

// As in a model, queries and keys have length 1, and heads forget at very different rates. One-hot
// query t reads channel t of a state that nothing changes.
void qt_delta_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input) {
    static const float rates[] = {0.02f, 0.2f, 0.002f, 4};
    const int64_t size = shape->sizes[QT_DELTA_SIZE], heads = shape->sizes[QT_DELTA_HEADS];
    const int64_t vectors = n * heads, width = gate_floats(shape);
    float *q = input, *gates = q + 3 * vectors * size, *betas = gates + vectors * width;
    qt_random_activations(&(uint64_t){2}, q, betas + vectors - q);
    for (int64_t i = 0; i < 2 * vectors; i++)
        normalize(q + i * size, size);
    for (int64_t i = 0; one_hot && i < vectors * size; i++)
        q[i] = i % size == i / size / heads % size;
    for (int64_t i = 0; i < vectors * width; i++)
        gates[i] = one_hot ? 0 : -fabsf(gates[i]) * rates[i / width % heads % QT_COUNT(rates)];
    for (int64_t i = 0; i < vectors; i++)
        betas[i] = one_hot ? 0 : 1 / (1 + expf(betas[i]));
}

static struct qt_delta_input next_input(const struct qt_delta_problem *p, int64_t floats,
                                        const float **at) {
    const size_t bytes = floats * sizeof(float);
    const struct qt_delta_input input = {*at, p->heads, 1, bytes, p->heads * bytes, 0};
    *at += p->n * p->heads * floats;
    return input;
}

struct qt_delta_problem qt_delta_problem_of(const struct qt_operands *operands) {
    const struct qt_shape *shape = &operands->shape;
    struct qt_delta_problem p = {.size = (int)shape->sizes[QT_DELTA_SIZE],
                                 .heads = (int)shape->sizes[QT_DELTA_HEADS],
                                 .sequences = 1,
                                 .n = operands->n,
                                 .has_channel_gates = shape->sizes[QT_DELTA_CHANNEL_GATES],
                                 .state = operands->stored,
                                 .output = operands->output,
                                 .snapshots = 1};
    p.new_states = p.output ? p.output + qt_delta_output_floats(&p) : NULL;
    const float *at = operands->input;
    p.q = next_input(&p, p.size, &at);
    p.k = next_input(&p, p.size, &at);
    p.v = next_input(&p, p.size, &at);
    p.gates = next_input(&p, gate_floats(shape), &at);
    p.betas = next_input(&p, 1, &at);
    return p;
}
