// One row of a state, token by token in float64, with a bound on the error of fp32.
//
// Bounds on single elements would grow with every token, so this one is on the row's length. A
// token multiplies the error so far by at most its largest decay, times |1 - beta k.k| if that is
// above 1. It adds roundings in proportion to `mass`: the length that the row would have if nothing
// had cancelled since the last multiple of the largest chunk.
#include <math.h>

#include "variants/delta_net/delta_net.h"

static const double ROUNDING = 0x1p-24, FLUSHED = 0x1p-60;

struct row {
    double at[QT_DELTA_MAX_SIZE];
    double mass, error;
};

static double length_of(const double *x, int size) {
    double squares = 0;
    for (int i = 0; i < size; i++)
        squares += x[i] * x[i];
    return sqrt(squares);
}

static double dot(const double *x, const float *y, int size) {
    double sum = 0;
    for (int i = 0; i < size; i++)
        sum += x[i] * y[i];
    return sum;
}

static double norm(const float *x, int size) {
    double squares = 0;
    for (int i = 0; i < size; i++)
        squares += (double)x[i] * x[i];
    return sqrt(squares);
}

// Returns the number of roundings that the exponential is worth.
static double decay(const struct qt_delta_problem *p, const float *gate, struct row *row) {
    double largest = 0, steepest = 0, a = exp(*gate);
    for (int i = 0; i < p->size; i++) {
        const double g = gate[p->has_channel_gates ? i : 0];
        a = p->has_channel_gates ? exp(g) : a;
        row->at[i] *= a;
        largest = fmax(largest, a);
        steepest = fmax(steepest, fabs(g));
    }
    row->error = row->error * largest + FLUSHED * row->mass;
    row->mass *= largest;
    return 4 + 2 * fmin(steepest, 100);
}

static void take_token(const struct qt_delta_problem *p, int sequence, int head, int64_t token,
                       int index, struct row *row) {
    const float *k = qt_delta_vector(p, &p->k, sequence, head, token);
    const double v = qt_delta_vector(p, &p->v, sequence, head, token)[index];
    const double beta = *qt_delta_vector(p, &p->betas, sequence, head, token);
    const double key = norm(k, p->size), strength = beta * key * key;
    if (token % QT_DELTA_MAX_CHUNK == 0)
        row->mass = length_of(row->at, p->size);
    const double roundings = p->size + 2 * QT_DELTA_MAX_CHUNK +
                             decay(p, qt_delta_vector(p, &p->gates, sequence, head, token), row);
    const double delta = beta * (v - dot(row->at, k, p->size));
    for (int i = 0; i < p->size; i++)
        row->at[i] += delta * k[i];
    const double terms = row->mass * (1 + fabs(strength)) + fabs(beta * v) * key;
    row->error = row->error * fmax(1, fabs(1 - strength)) + roundings * ROUNDING * terms;
    row->mass += fabs(delta) * key;
}

static void run_row(const struct qt_delta_problem *p, int sequence, int head, int index,
                    int64_t tokens, struct row *row) {
    const float *state =
        p->state + (((size_t)sequence * p->heads + head) * p->size + index) * p->size;
    for (int i = 0; i < p->size; i++)
        row->at[i] = state[i];
    for (int64_t token = 0; token < tokens; token++)
        take_token(p, sequence, head, token, index, row);
}

static struct qt_expected expected_state(const struct qt_delta_problem *p, size_t index) {
    const int64_t slot = (int64_t)(index / qt_delta_state_floats(p));
    const size_t of_row = index % qt_delta_state_floats(p) / p->size, of_head = of_row / p->size;
    if (slot >= p->n)
        return (struct qt_expected){0, INFINITY};
    struct row row = {0};
    run_row(p, (int)(of_head / p->heads), (int)(of_head % p->heads), (int)(of_row % p->size),
            p->n - slot, &row);
    return (struct qt_expected){row.at[index % p->size], row.error};
}

struct qt_expected qt_delta_expected(const struct qt_delta_problem *p, size_t index) {
    if (index >= qt_delta_output_floats(p))
        return expected_state(p, index - qt_delta_output_floats(p));
    const int64_t column = (int64_t)(index / p->size / p->heads), token = column % p->n;
    const int sequence = (int)(column / p->n), head = (int)(index / p->size % p->heads);
    struct row row = {0};
    run_row(p, sequence, head, (int)(index % p->size), token + 1, &row);
    const float *q = qt_delta_vector(p, &p->q, sequence, head, token);
    const double scale = 1 / sqrt(p->size);
    const double error = row.error + (p->size + 2 * QT_DELTA_MAX_CHUNK) * ROUNDING * row.mass;
    return (struct qt_expected){scale * dot(row.at, q, p->size), scale * norm(q, p->size) * error};
}
