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
    const struct qt_shape *s;
    int quarters; // that are multiplied together: 4 on eight accumulators, or 2 on four
    bool paired;  // load with lxvp
};

// A structure, because GCC 12 refuses to convert an array of these to a pointer.
struct qt_accumulators {
    __vector_quad of[QT_ACCUMULATORS];
};

// The same chunk of both operands.
struct qt_chunk {
    const uint8_t *weights, *columns;
};

// One line of each.
struct qt_operands {
    u8x16 weights[QT_QUARTERS], columns[2];
};

QT_INLINE struct qt_chunk qt_lines_on(struct qt_chunk at, int lines) {
    return (struct qt_chunk){at.weights + lines * QT_LINE, at.columns + lines * QT_COLUMN_LINE};
}

QT_INLINE void qt_load_two(bool paired, const void *from, u8x16 two[2]) {
    if (paired) {
        __vector_pair pair = *(const __vector_pair *)from;
        __builtin_vsx_disassemble_pair(two, &pair);
    } else {
        two[0] = qt_load(from);
        two[1] = qt_load(from + QT_VECTOR);
    }
}

QT_INLINE struct qt_operands qt_operands_at(struct qt_multiply m, struct qt_chunk at, int line) {
    struct qt_operands o;
    at = qt_lines_on(at, line);
    qt_load_two(m.paired, at.columns, o.columns);
    QT_UNROLL
    for (int q = 0; q < m.quarters; q += 2)
        qt_load_two(m.paired, at.weights + q * QT_VECTOR, o.weights + q);
    return o;
}

enum qt_ger { QT_GER_BIAS, QT_GER_FIRST, QT_GER_NEXT };

QT_INLINE void qt_gers(struct qt_multiply m, enum qt_ger kind, const struct qt_operands *o,
                       struct qt_accumulators *acc) {
    QT_UNROLL
    for (int i = 0; i < 2 * m.quarters; i++) {
        const u8x16 w = o->weights[i / 2], x = o->columns[i % 2];
        const u8x16 a = m.s->flipped ? w : x, b = m.s->flipped ? x : w;
        if (kind == QT_GER_BIAS || (kind == QT_GER_FIRST && m.s->wide))
            __builtin_mma_xvi16ger2(&acc->of[i], a, b);
        else if (kind == QT_GER_FIRST)
            __builtin_mma_xvi8ger4(&acc->of[i], a, b);
        else if (m.s->wide)
            __builtin_mma_xvi16ger2pp(&acc->of[i], a, b);
        else
            __builtin_mma_xvi8ger4pp(&acc->of[i], a, b);
    }
}

// The integer sums of a chunk.
QT_INLINE void qt_products(struct qt_multiply m, struct qt_chunk at, struct qt_accumulators *acc) {
    const int steps = qt_steps(m.s), unrolled = QT_MIN(steps, QT_UNROLLED_STEPS);
    if (qt_is_biased(m.s)) {
        const struct qt_operands terms = qt_operands_at(m, at, 1);
        qt_gers(m, QT_GER_BIAS, &terms, acc);
    } else if (steps > unrolled) {
        QT_UNROLL
        for (int i = 0; i < 2 * m.quarters; i++)
            __builtin_mma_xxsetaccz(&acc->of[i]);
    }
    const bool started = qt_is_biased(m.s) || steps > unrolled;
    at = qt_lines_on(at, qt_header_lines(m.s));
    for (int done = 0; done < steps; done += unrolled, at = qt_lines_on(at, unrolled)) {
        QT_UNROLL
        for (int step = 0; step < unrolled; step++) {
            const struct qt_operands o = qt_operands_at(m, at, step);
            qt_gers(m, started || step ? QT_GER_NEXT : QT_GER_FIRST, &o, acc);
        }
    }
}

// An accumulator's four vectors belong to its signed side, and their lanes to the unsigned one.
QT_INLINE void qt_drain(struct qt_multiply m, struct qt_chunk at, struct qt_accumulators *acc,
                        f32x4 (*tile)[4]) {
    QT_UNROLL
    for (int i = 0; i < 2 * m.quarters; i++) {
        const uint8_t *w = at.weights + i / 2 * QT_VECTOR, *x = at.columns + i % 2 * QT_VECTOR;
        i32x4 sums[4];
        __builtin_mma_disassemble_acc(sums, &acc->of[i]);
        QT_UNROLL
        for (int j = 0; j < 4; j++) {
            const f32x4 w_scale = (f32x4)(m.s->flipped ? qt_load_splat(w + 4 * j) : qt_load(w));
            const f32x4 x_scale = (f32x4)(m.s->flipped ? qt_load(x) : qt_load_splat(x + 4 * j));
            tile[i][j] = vec_madd(qt_to_float(sums[j]) * x_scale, w_scale, tile[i][j]);
        }
    }
}

// Subtracts the mins from a tile, and writes it to the job's sums.
void qt_mma_finish(const struct qt_shape *s, const struct qt_job *job, f32x4 (*tile)[4]);

QT_INLINE struct qt_chunk qt_first_chunk(const struct qt_job *job, int quarter) {
    return (struct qt_chunk){(const uint8_t *)job->panel + quarter * QT_VECTOR, job->activations};
}

// Multiplies and drains in turn.
QT_INLINE void qt_multiply_in_turn(struct qt_multiply m, const struct qt_job *job) {
    f32x4 tile[QT_ACCUMULATORS][4];
    for (int quarter = 0; quarter < QT_QUARTERS; quarter += m.quarters) {
        struct qt_chunk at = qt_first_chunk(job, quarter);
        f32x4 part[QT_ACCUMULATORS][4];
        QT_UNROLL
        for (int i = 0; i < 8 * m.quarters; i++)
            part[i / 4][i % 4] = (f32x4){0};
        for (int left = job->depth; left > 0; left -= m.s->chunk) {
            struct qt_accumulators acc;
            qt_products(m, at, &acc);
            qt_drain(m, at, &acc, part);
            at = qt_lines_on(at, qt_chunk_lines(m.s));
        }
        QT_UNROLL
        for (int i = 0; i < 8 * m.quarters; i++)
            tile[2 * quarter + i / 4][i % 4] = part[i / 4][i % 4];
    }
    qt_mma_finish(m.s, job, tile);
}

// The tile's upper and lower 8 rows take turns: one's GERs issue while the other drains.
QT_INLINE void qt_multiply_pingpong(struct qt_multiply m, const struct qt_job *job) {
    f32x4 tile[QT_ACCUMULATORS][4] = {{{0}}};
    struct qt_chunk upper = qt_first_chunk(job, 0), lower = qt_first_chunk(job, 2);
    struct qt_accumulators ping, pong;
    qt_products(m, upper, &ping);
    for (int left = job->depth - m.s->chunk;; left -= m.s->chunk) {
        qt_products(m, lower, &pong);
        qt_drain(m, upper, &ping, tile);
        if (left <= 0)
            break;
        upper = qt_lines_on(upper, qt_chunk_lines(m.s));
        qt_products(m, upper, &ping);
        qt_drain(m, lower, &pong, tile + 4);
        lower = qt_lines_on(lower, qt_chunk_lines(m.s));
    }
    qt_drain(m, lower, &pong, tile + 4);
    qt_mma_finish(m.s, job, tile);
}
