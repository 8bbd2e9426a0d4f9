// The chunked form. Let M be the state before a chunk, and D(s, t) the product of the decays of
// the tokens after s, up to t. With s = -1 for the state itself:
//
//     delta[t]  = beta[t] (v[t] - M D(-1, t) k[t] - sum of delta[s] (k[s] . D(s, t) k[t]), s < t)
//     output[t] = scale (M D(-1, t) q[t] + sum of delta[s] (k[s] . D(s, t) q[t]), s <= t)
//     M         = M D(-1, last) + sum of delta[s] (D(s, last) k[s])'
//
// So the state is read twice and written once for each chunk, by matrix products that run from
// registers. Decays are only ever multiplied: a quotient of two could overflow.
//
// In the scratch the state is transposed, in strips of its rows. Rows then lie on lanes, and
// nothing is summed across them:
//
//     | strip 0: channel 0: STRIP rows | channel 1 | ... | strip 1: channel 0 | ...
#pragma once

#include "kernels/delta_net/decay.h"

enum {
    STRIP_VECTORS = LANES == 4 && REGISTERS >= 32 ? 4 : 2,
    STRIP = STRIP_VECTORS * LANES,
    TILE_LINES = LANES == 16 ? 8 : 4, // of a strip each, in accumulators
};

typedef vfloat strip[STRIP_VECTORS];

#define EACH_IN_TILE                                                                               \
    QT_UNROLL                                                                                      \
    for (int at = 0, line = 0, v = 0; at < TILE_LINES * STRIP_VECTORS;                             \
         at++, line = at / STRIP_VECTORS, v = at % STRIP_VECTORS)

static void delta_load_state(const struct qt_delta_job *job, const float *from) {
    for (int row = 0; row < job->rows; row += STRIP)
        transpose_floats(from + row * job->size, job->size, STRIP, job->size,
                         job->scratch->state + row * job->size, STRIP);
}

static void delta_store_state(const struct qt_delta_job *job, float *to) {
    for (int row = 0; row < job->rows; row += STRIP)
        transpose_floats(job->scratch->state + row * job->size, STRIP, job->size, STRIP,
                         to + row * job->size, job->size);
}

// The decays of token s, which start at the state's with s = -1.
QT_INLINE float *decays_of(const struct qt_delta_job *job, int s, bool channels) {
    return job->scratch->decays + (s + 1) * decay_floats(job->size, channels);
}

QT_INLINE void pass_gate(const struct qt_delta_job *job, const float *gate, int t, bool channels) {
    const int floats = decay_floats(job->size, channels);
    float *own = decays_of(job, t, channels);
    decays_of_gate(gate, job->size, channels, own);
    for (int i = 0; i < floats; i += LANES) {
        const vfloat decay = load(own + i);
        for (float *at = decays_of(job, -1, channels) + i; at < own; at += floats)
            store(at, flush_decay(load(at) * decay));
        store(own + i, splat(1));
    }
}

// overlaps[t][2s] is k[s] . D(s, t) k[t], and the next float is the same with q[t].
QT_INLINE void find_overlaps(const struct qt_delta_job *job, const struct qt_delta_token *tokens,
                             int t, bool channels) {
    enum { KEYS = LANES / 2 };
    const int size = job->size, floats = decay_floats(size, channels);
    for (int first = 0; first <= t; first += KEYS) {
        const float *keys[KEYS], *decays[KEYS];
        QT_UNROLL
        for (int s = 0; s < KEYS; s++) {
            keys[s] = job->scratch->keys + QT_MIN(first + s, t) * size;
            decays[s] = decays_of(job, 0, channels) + QT_MIN(first + s, t) * floats;
        }
        vfloat sums[LANES] = {{0}};
        for (int i = 0; i < size; i += LANES) {
            const vfloat k = load(tokens[t].k + i), q = load(tokens[t].q + i);
            QT_UNROLL
            for (int s = 0; s < KEYS; s++) {
                const vfloat key = in_register(load(keys[s] + i));
                const vfloat left = channels ? key * load(decays[s] + i) : key;
                sums[2 * s] = add_product(sums[2 * s], left, k);
                sums[2 * s + 1] = add_product(sums[2 * s + 1], left, q);
            }
        }
        QT_UNROLL
        for (int s = 0; s < LANES; s++)
            sums[s] = channels ? sums[s] : sums[s] * load(decays[s / 2]);
        store(job->scratch->overlaps[t] + 2 * first, sum_each(sums));
    }
}

// The tokens of a head lie too far apart for a hardware prefetcher.
QT_INLINE void prefetch_token(const struct qt_delta_job *job, const struct qt_delta_token *token) {
    for (int i = 0; i < job->rows; i += 16) {
        __builtin_prefetch(token->v + i, 0, 2);
        __builtin_prefetch(token->output + i, 1, 2);
    }
}

// All that does not depend on the state. Probes 2t and 2t + 1 are D(-1, t) k[t] and D(-1, t) q[t].
QT_INLINE void prepare_chunk(const struct qt_delta_job *job, const struct qt_delta_token *tokens,
                             int count, bool channels) {
    const int size = job->size;
    float *keys = job->scratch->keys, *probes = job->scratch->probes;
    float *of_state = decays_of(job, -1, channels);
    for (int i = 0; i < decay_floats(size, channels); i += LANES)
        store(of_state + i, splat(1));
    for (int t = 0; t < count; t++)
        for (int i = 0; i < size; i += LANES) {
            store(keys + t * size + i, load(tokens[t].k + i));
            __builtin_prefetch(tokens[t].q + i);
        }
    for (int t = 0; t < count; t++, probes += 2 * size) {
        prefetch_token(job, &tokens[t]);
        pass_gate(job, tokens[t].gate, t, channels);
        for (int i = 0; i < size; i += LANES) {
            store(probes + i, load(tokens[t].k + i) * decay_at(of_state, i, channels));
            store(probes + size + i, load(tokens[t].q + i) * decay_at(of_state, i, channels));
        }
        find_overlaps(job, tokens, t, channels);
    }
    memset(probes, 0, (size_t)(round_up(2 * count, TILE_LINES) - 2 * count) * size * sizeof(float));
    for (int t = 0; t < count; t++, keys += size)
        for (int i = 0; i < size; i += LANES)
            store(keys + i, load(keys + i) * decay_at(decays_of(job, t, channels), i, channels));
}

// tile[line] += factors[line * line_stride + i * stride] * strips[i], for each i below `depth`.
QT_INLINE void add_outer_products(strip tile[TILE_LINES], const float *factors, size_t line_stride,
                                  size_t stride, strip *strips, int depth) {
    KEEP_LOOP
    for (int i = 0; i < depth; i++, factors += stride) {
        strip row;
        QT_UNROLL
        for (int v = 0; v < STRIP_VECTORS; v++)
            row[v] = in_register(strips[i][v]);
        EACH_IN_TILE
        tile[line][v] = add_product(tile[line][v], splat(factors[line * line_stride]), row[v]);
    }
}

static void probe_strip(const struct qt_delta_job *job, strip *state, int count, strip *read) {
    for (int first = 0; first < 2 * count; first += TILE_LINES) {
        strip tile[TILE_LINES] = {{{0}}};
        add_outer_products(tile, job->scratch->probes + first * job->size, job->size, 1, state,
                           job->size);
        EACH_IN_TILE
        read[first + line][v] = tile[line][v];
    }
}

static void solve_strip(const struct qt_delta_job *job, const struct qt_delta_token *tokens,
                        int count, int row, strip *read, strip *deltas) {
    for (int t = 0; t < count; t++) {
        const float *overlaps = job->scratch->overlaps[t];
        strip held, output;
        QT_UNROLL
        for (int v = 0; v < STRIP_VECTORS; v++) {
            held[v] = read[2 * t][v];
            output[v] = read[2 * t + 1][v];
        }
        for (int s = 0; s < t; s++) {
            QT_UNROLL
            for (int v = 0; v < STRIP_VECTORS; v++) {
                held[v] = add_product(held[v], splat(overlaps[2 * s]), deltas[s][v]);
                output[v] = add_product(output[v], splat(overlaps[2 * s + 1]), deltas[s][v]);
            }
        }
        QT_UNROLL
        for (int v = 0; v < STRIP_VECTORS; v++) {
            const vfloat delta = tokens[t].beta * (load(tokens[t].v + row + v * LANES) - held[v]);
            deltas[t][v] = delta;
            store(tokens[t].output + row + v * LANES,
                  job->scale * add_product(output[v], splat(overlaps[2 * t + 1]), delta));
        }
    }
}

static void update_strip(const struct qt_delta_job *job, strip *state, int count, strip *deltas) {
    const float *decays = job->scratch->decays;
    const int step = job->has_channel_gates;
    for (int first = 0; first < job->size; first += TILE_LINES) {
        strip tile[TILE_LINES];
        EACH_IN_TILE
        tile[line][v] = state[first + line][v] * decays[(first + line) * step];
        add_outer_products(tile, job->scratch->keys + first, 1, job->size, deltas, count);
        EACH_IN_TILE
        state[first + line][v] = tile[line][v];
    }
}

static void delta_chunk(const struct qt_delta_job *job, const struct qt_delta_token *tokens,
                        int count) {
    if (job->has_channel_gates)
        prepare_chunk(job, tokens, count, true);
    else
        prepare_chunk(job, tokens, count, false);
    for (int row = 0; row < job->rows; row += STRIP) {
        strip *state = (strip *)(job->scratch->state + row * job->size);
        strip read[2 * QT_DELTA_MAX_CHUNK], deltas[QT_DELTA_MAX_CHUNK];
        probe_strip(job, state, count, read);
        solve_strip(job, tokens, count, row, read, deltas);
        update_strip(job, state, count, deltas);
    }
}
