// The recurrent form. Both of a row's products are taken before its update, since
//
//     (M + delta k') q = M q + delta (k . q)
//
// So a row comes from memory once, and the lanes of several rows' sums are added up together.
#pragma once

#include "kernels/delta_net/decay.h"

enum { STEP_ROWS = LANES / 2, STEP_PREFETCH_FLOATS = 1024 };

// Lanes 2r and 2r + 1 are the products of row r with `key` and with `query`.
QT_INLINE vfloat probe_rows(const float *rows, int size, const float *key, const float *query) {
    vfloat sums[LANES] = {{0}};
    for (int i = 0; i < size; i += LANES) {
        const vfloat k = load(key + i), q = load(query + i);
        QT_UNROLL
        for (int r = 0; r < STEP_ROWS; r++) {
            const vfloat m = in_register(load(rows + r * size + i));
            sums[2 * r] = add_product(sums[2 * r], m, k);
            sums[2 * r + 1] = add_product(sums[2 * r + 1], m, q);
        }
    }
    return sum_each(sums);
}

QT_INLINE void step_with(const struct qt_delta_job *job, const struct qt_delta_token *token,
                         const float *from, float *to, bool channels) {
    const int size = job->size;
    float *decays = job->scratch->decays, *key = job->scratch->probes, *query = key + size;
    decays_of_gate(token->gate, size, channels, decays);
    vfloat products = {0};
    for (int i = 0; i < size; i += LANES) {
        const vfloat k = load(token->k + i), q = load(token->q + i);
        store(key + i, k * decay_at(decays, i, channels));
        store(query + i, q * decay_at(decays, i, channels));
        products = add_product(products, k, q);
    }
    const float overlap = sum_of_lanes(products)[0];

    for (int row = 0; row < job->rows; row += STEP_ROWS) {
        const vfloat read = probe_rows(from, size, key, query);
        for (int r = 0; r < STEP_ROWS; r++, from += size, to += size) {
            const float delta = token->beta * (token->v[row + r] - read[2 * r]);
            token->output[row + r] = job->scale * (read[2 * r + 1] + delta * overlap);
            for (int i = 0; i < size; i += LANES) {
                __builtin_prefetch(from + i + STEP_PREFETCH_FLOATS);
                store(to + i, add_product(load(from + i) * decay_at(decays, i, channels),
                                          splat(delta), load(token->k + i)));
            }
        }
    }
}

static void delta_step(const struct qt_delta_job *job, const struct qt_delta_token *token,
                       const float *from, float *to) {
    if (job->has_channel_gates)
        step_with(job, token, from, to, true);
    else
        step_with(job, token, from, to, false);
}
