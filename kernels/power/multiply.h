// Multiplies a panel by 8 columns (panel.h). Accumulator 2 * q + h holds the 4 rows of quarter q
// by the 4 columns of half h, and each chunk adds
//
//     float(integer sum) * activation scale * weight scale
//
// to the tile. No sum passes 2^31: 256 * 127 * 4096 is the most that int16 operands reach.
#pragma once

#include "kernels/power/panel.h"
#include "kernels/power/vector.h"

enum { QT_ACCUMULATORS = 8, QT_UNROLLED_STEPS = 8 };

struct qt_multiply {
    const struct qt_power_scheme *s;
    int quarters; // that are multiplied together: 4 on eight accumulators, or 2 on four
    bool pingpong;
    bool paired; // load with lxvp
};

// A structure, because GCC 12 refuses to convert an array of these to a pointer.
struct qt_accumulators {
    __vector_quad of[QT_ACCUMULATORS];
};

// Pointers to the same chunk of depth in the weights and in the activations.
struct qt_chunk {
    const uint8_t *weights, *columns;
};

// A chunk's sums, and the part of the tile that they are added to.
struct qt_drain {
    struct qt_chunk at;
    struct qt_accumulators *acc;
    f32x4 (*tile)[4];
};

// What one step multiplies: a line of weights and a line of activations.
struct qt_ger_operands {
    u8x16 weights[QT_QUARTERS], columns[2];
};

QT_INLINE struct qt_chunk qt_lines_on(struct qt_chunk at, int lines) {
    return (struct qt_chunk){at.weights + lines * QT_LINE, at.columns + lines * QT_COLUMN_LINE};
}

// GCC before 15 copies both halves out of a __vector_pair, which costs more than lxvp saves. So
// the pair's registers are named here. The one with the higher number gets the lower address.
#define QT_LXVP(pair, even, odd)                                                                   \
    case pair: {                                                                                   \
        register u8x16 high __asm__(even), low __asm__(odd);                                       \
        __asm__("lxvp%X2 %x0,%2" : "=v"(high), "=v"(low) : "m"(*(const u8x16(*)[2])from));         \
        two[0] = low, two[1] = high;                                                               \
    } break;

// `pair` is one of six register pairs, or negative for plain loads.
QT_INLINE void qt_load_two(int pair, const uint8_t *from, u8x16 two[2]) {
    switch (pair) {
        QT_LXVP(0, "v0", "v1")
        QT_LXVP(1, "v2", "v3")
        QT_LXVP(2, "v4", "v5")
        QT_LXVP(3, "v6", "v7")
        QT_LXVP(4, "v8", "v9")
        QT_LXVP(5, "v10", "v11")
    default:
        two[0] = qt_load(from);
        two[1] = qt_load(from + QT_VECTOR);
    }
}

QT_INLINE struct qt_ger_operands qt_operands_at(struct qt_multiply m, struct qt_chunk at,
                                                int line) {
    struct qt_ger_operands o;
    const int pairs = line % 2 * 3;
    at = qt_lines_on(at, line);
    qt_load_two(m.paired ? pairs : -1, at.columns, o.columns);
    QT_UNROLL
    for (int q = 0; q < m.quarters; q += 2)
        qt_load_two(m.paired ? pairs + 1 + q / 2 : -1, at.weights + q * QT_VECTOR, o.weights + q);
    return o;
}

enum qt_ger { QT_GER_BIAS, QT_GER_FIRST, QT_GER_NEXT, QT_GER_MIN };

QT_INLINE void qt_gers(struct qt_multiply m, enum qt_ger kind, const struct qt_ger_operands *o,
                       struct qt_accumulators *acc) {
    QT_UNROLL
    for (int i = 0; i < 2 * m.quarters; i++) {
        const u8x16 w = o->weights[i / 2], x = o->columns[i % 2];
        u8x16 a = m.s->flipped ? w : x, b = m.s->flipped ? x : w;
        if (kind == QT_GER_MIN)
            __builtin_mma_xvf32gerpp(&acc->of[i], a, b);
        else if (kind == QT_GER_BIAS || (kind == QT_GER_FIRST && m.s->wide))
            __builtin_mma_xvi16ger2(&acc->of[i], a, b);
        else if (kind == QT_GER_FIRST)
            __builtin_mma_xvi8ger4(&acc->of[i], a, b);
        else if (m.s->wide)
            __builtin_mma_xvi16ger2pp(&acc->of[i], a, b);
        else
            __builtin_mma_xvi8ger4pp(&acc->of[i], a, b);
    }
}

// Multiplies the operands in `loaded`, and meanwhile loads the next ones from line `line` of `at`.
QT_INLINE void qt_step(struct qt_multiply m, enum qt_ger kind, struct qt_ger_operands *loaded,
                       struct qt_chunk at, int line, struct qt_accumulators *acc) {
    const struct qt_ger_operands next = qt_operands_at(m, at, line);
    qt_keep_order();
    qt_gers(m, kind, loaded, acc);
    qt_keep_order();
    *loaded = next;
}

// Drains accumulator i: converts and scales its sums, and adds them to the tile. Its four vectors
// run along the signed operand, and their lanes along the unsigned one.
QT_INLINE void qt_drain(struct qt_multiply m, const struct qt_drain *d, int i) {
    const uint8_t *w = d->at.weights + i / 2 * QT_VECTOR, *x = d->at.columns + i % 2 * QT_VECTOR;
    i32x4 sums[4];
    __builtin_mma_disassemble_acc(sums, &d->acc->of[i]);
    QT_UNROLL
    for (int j = 0; j < 4; j++) {
        const f32x4 w_scale = (f32x4)(m.s->flipped ? qt_load_splat(w + 4 * j) : qt_load(w));
        const f32x4 x_scale = (f32x4)(m.s->flipped ? qt_load(x) : qt_load_splat(x + 4 * j));
        const f32x4 scaled = qt_to_float(sums[j]) * x_scale;
        // vec_madd is scheduled better, but may become vmaddfp, which flushes subnormals. Without
        // ping-pong that cannot happen: `scaled` stays in the accumulator's own registers, which
        // vmaddfp cannot address.
        d->tile[i][j] = m.pingpong ? qt_add_product(d->tile[i][j], scaled, w_scale)
                                   : vec_madd(scaled, w_scale, d->tile[i][j]);
    }
}

QT_INLINE void qt_drain_all(struct qt_multiply m, const struct qt_drain *d) {
    QT_UNROLL
    for (int i = 0; i < 2 * m.quarters; i++)
        qt_drain(m, d, i);
    qt_keep_order();
}

// Computes the integer sums of a chunk. The accumulators of `other` are drained while its last
// outer products run.
QT_INLINE void qt_products(struct qt_multiply m, struct qt_chunk at, struct qt_accumulators *acc,
                           const struct qt_drain *other) {
    const int header = qt_header_lines(m.s), biased = qt_is_biased(m.s);
    const int steps = qt_steps(m.s) + biased;
    // The bias terms are the line before the first step.
    at = qt_lines_on(at, header - biased);
    struct qt_ger_operands loaded = qt_operands_at(m, at, 0);
    qt_step(m, biased ? QT_GER_BIAS : QT_GER_FIRST, &loaded, at, 1, acc);

    // An inner loop would make GCC copy the named registers, or the second set of accumulators. So
    // those kernels are unrolled in full.
    const int rounds = m.paired || m.pingpong ? 0 : (steps - 2) / QT_UNROLLED_STEPS;
    for (int round = 0; round < rounds; round++, at = qt_lines_on(at, QT_UNROLLED_STEPS)) {
        QT_UNROLL
        for (int step = 1; step <= QT_UNROLLED_STEPS; step++)
            qt_step(m, QT_GER_NEXT, &loaded, at, step + 1, acc);
    }
    const int last = steps - 1 - rounds * QT_UNROLLED_STEPS;
    QT_UNROLL
    for (int step = 1; step < last; step++)
        qt_step(m, QT_GER_NEXT, &loaded, at, step + 1, acc);
    qt_gers(m, QT_GER_NEXT, &loaded, acc);
    qt_keep_order();
    if (other)
        qt_drain_all(m, other);
}

// Subtracts the mins from a tile, and writes it to the job's sums.
void qt_mma_finish(const struct qt_power_scheme *s, const struct qt_job *job, f32x4 (*tile)[4]);

QT_INLINE struct qt_chunk qt_first_chunk(const struct qt_job *job, int quarter) {
    return (struct qt_chunk){(const uint8_t *)job->panel + quarter * QT_VECTOR, job->activations};
}

QT_INLINE void qt_clear(f32x4 (*tile)[4]) {
    QT_UNROLL
    for (int i = 0; i < 4 * QT_ACCUMULATORS; i++)
        tile[i / 4][i % 4] = (f32x4){0};
}

// Multiplies a chunk, drains it, and only then starts the next.
QT_INLINE void qt_multiply_in_turn(struct qt_multiply m, const struct qt_job *job) {
    f32x4 tile[QT_ACCUMULATORS][4];
    for (int quarter = 0; quarter < QT_QUARTERS; quarter += m.quarters) {
        f32x4 part[QT_ACCUMULATORS][4];
        qt_clear(part);
        struct qt_accumulators acc;
        struct qt_drain chunk = {qt_first_chunk(job, quarter), &acc, part};
        for (int left = job->depth; left > 0; left -= m.s->chunk) {
            qt_products(m, chunk.at, &acc, NULL);
            qt_drain_all(m, &chunk);
            chunk.at = qt_lines_on(chunk.at, qt_chunk_lines(m.s));
        }
        QT_UNROLL
        for (int i = 0; i < 8 * m.quarters; i++)
            tile[2 * quarter + i / 4][i % 4] = part[i / 4][i % 4];
    }
    qt_mma_finish(m.s, job, tile);
}

// Alternates between the tile's upper and lower 8 rows, and drains one half while it multiplies the
// other.
QT_INLINE void qt_multiply_pingpong(struct qt_multiply m, const struct qt_job *job) {
    f32x4 tile[QT_ACCUMULATORS][4];
    qt_clear(tile);
    struct qt_accumulators ping, pong;
    struct qt_drain upper = {qt_first_chunk(job, 0), &ping, tile};
    struct qt_drain lower = {qt_first_chunk(job, 2), &pong, tile + 4};
    qt_products(m, upper.at, &ping, NULL);
    for (int left = job->depth - m.s->chunk;; left -= m.s->chunk) {
        qt_products(m, lower.at, &pong, &upper);
        if (left <= 0)
            break;
        upper.at = qt_lines_on(upper.at, qt_chunk_lines(m.s));
        qt_products(m, upper.at, &ping, &lower);
        lower.at = qt_lines_on(lower.at, qt_chunk_lines(m.s));
    }
    qt_drain_all(m, &lower);
    qt_mma_finish(m.s, job, tile);
}
