// The template of the AVX2 and AVX-512 kernels. Each lane of a vector holds one row of weights, and
// four activations of a column at a time are broadcast, so nothing is ever summed across lanes. A
// sum passes through up to four stages:
//
//     runs     integer sums of as many weights as scheme.h puts in a run
//     ints     16-bit runs, widened and multiplied by their sub-scale; 256 weights fit 32 bits
//     floats   multiplied by whichever changes most often: sub-scale, weight or activation scale
//     memory   multiplied by the other factors, and added to the job's sums once per period
#pragma once

#include "kernels/x86/weights.h"

enum {
    MAX_REGISTERS = 16,  // that one stage may use
    STREAM_AHEAD = 8192, // bytes; a kernel of one column takes the job's distance instead
};

// The state of one output tile. It only points at the arrays of registers: with them inside, the
// compiler would not see that its other fields are constants until after it has unrolled the loops.
struct tile {
    struct weights w;
    int columns;
    const uint8_t *superblock; // of the activations
    vlanes *runs, *ints;
    vfloats *floats;
};

// Register i holds vector v of column c.
#define EACH_REGISTER(t)                                                                           \
    QT_UNROLL                                                                                      \
    for (int i = 0, c = 0, v = 0; i < (t)->columns * (t)->w.vectors;                               \
         i++, c = i / (t)->w.vectors, v = i % (t)->w.vectors)

QT_INLINE const struct qt_column *column_of(const struct tile *t, int c) {
    return (const struct qt_column *)(t->superblock + c * qt_column_bytes(t->w.scheme));
}

// How many units are summed in registers before they are added to the job's sums.
QT_INLINE size_t period_of(struct qt_x86_scheme s) {
    return s.span == QT_UNIT ? UNITS : QT_DIV_UP(s.span, QT_UNIT);
}

// A small tile sums each run in several registers, since vpdpbusd takes four or five cycles.
QT_INLINE int chains_of(const struct tile *t) {
    const int registers = t->columns * t->w.vectors,
              wanted = t->w.scheme.run == QT_SUPERBLOCK ? 8 : 4;
    return t->w.engine == QT_PAIRS ? 1 : QT_MAX(1, wanted / QT_MAX(registers, 2));
}

QT_INLINE void start_runs(struct tile *t, size_t run) {
    QT_UNROLL
    for (int i = 0; i < chains_of(t) * t->columns * t->w.vectors; i++)
        t->runs[i] = all_lanes(0);
    EACH_REGISTER (t) {
        (void)v;
        t->runs[i] = all_lanes(t->w.scheme.biased ? column_of(t, c)->starts[run] : 0);
    }
}

QT_INLINE vlanes end_run(const struct tile *t, int i) {
    vlanes sum = t->runs[i];
    QT_UNROLL
    for (int chain = 1; chain < chains_of(t); chain++)
        sum += t->runs[i + chain * t->columns * t->w.vectors];
    return sum;
}

QT_INLINE vlanes add_products(const struct tile *t, vlanes sum, vlanes weights,
                              const int8_t *quad) {
    const vlanes x = all_lanes(qt_load32(quad));
#ifdef VNNI_ENCODING
    return t->w.vectors == 1 ? add_quads_at(sum, weights, quad) : add_quads(sum, weights, x);
#else
    (void)t;
    const vlanes sizes = (vlanes)VECTOR(abs_epi8)((vinteger)weights);
    const vlanes flipped = (vlanes)flip_signs((vinteger)x, (vinteger)weights);
    sum = add_halves(sum, multiply_pairs(sizes, flipped), all_lanes(0x00010001));
    QT_SETTLE(sum);
    return sum;
#endif
}

#ifndef VNNI_ENCODING
// A column's multiplies all come before its additions, which is 5% faster on Zen 3.
QT_INLINE void add_pairs(const struct tile *t, vlanes *runs, const vlanes *weights,
                         const int8_t *quad) {
    const vlanes x = all_lanes(qt_load32(quad));
    vlanes pairs[MAX_REGISTERS];
    QT_UNROLL
    for (int v = 0; v < t->w.vectors; v++) {
        pairs[v] = multiply_pairs(weights[v], x);
        QT_SETTLE(pairs[v]);
    }
    QT_UNROLL
    for (int v = 0; v < t->w.vectors; v++) {
        runs[v] = (vlanes)((vhalves)runs[v] + (vhalves)pairs[v]);
        QT_SETTLE(runs[v]);
    }
}
#endif

QT_INLINE void multiply_quad(struct tile *t, size_t unit, int quad, int step) {
    const int chain = step % chains_of(t) * t->columns * t->w.vectors;
    vlanes weights[MAX_REGISTERS];
    QT_UNROLL
    for (int v = 0; v < t->w.vectors; v++)
        weights[v] = weight_quad(&t->w, v, unit, quad);
#ifndef VNNI_ENCODING
    if (t->w.scheme.halves) {
        QT_UNROLL
        for (int c = 0; c < t->columns; c++)
            add_pairs(t, t->runs + c * t->w.vectors, weights,
                      column_of(t, c)->codes + unit * QT_UNIT + 4 * quad);
        return;
    }
#endif
    EACH_REGISTER (t) {
        const int8_t *x = column_of(t, c)->codes + unit * QT_UNIT + 4 * quad;
        t->runs[i + chain] = add_products(t, t->runs[i + chain], weights[v], x);
    }
}

// Passes on the sums of the runs that end after the first `done` weights of a unit.
QT_INLINE void drain_runs(struct tile *t, size_t unit, int done) {
    const struct weights *w = &t->w;
    const struct qt_x86_scheme s = w->scheme;
    const int length = s.group ? s.group : QT_MIN(s.span, QT_UNIT), part = (done - 1) / length;
    vlanes factors[MAX_REGISTERS];
    vfloats mins[MAX_REGISTERS];
    QT_UNROLL
    for (int v = 0; v < w->vectors; v++) {
        factors[v] =
            s.group ? weight_sub(w, v, unit, part) : (vlanes)weight_scale(w, v, unit, part);
        mins[v] = s.min_group && !s.group ? weight_min(w, v, unit) : all_floats(0);
    }
    EACH_REGISTER (t) {
        vlanes sum = end_run(t, i);
        if (s.halves) {
            sum = multiply_halves(sum, s.group ? factors[v] : all_lanes(0x00010001));
            t->ints[i] = sum = s.group || (done - s.run) % length ? t->ints[i] + sum : sum;
            if (s.group || done % length)
                continue;
        }
        const vfloats x_scale = all_floats(column_of(t, c)->scales[unit]);
        if (s.span == QT_UNIT)
            t->floats[i] = fused(to_floats(sum), (vfloats)factors[v] * x_scale, t->floats[i]);
        else
            t->floats[i] =
                fused(to_floats(sum), s.group || s.span < QT_UNIT ? (vfloats)factors[v] : x_scale,
                      t->floats[i]);
        if (s.min_group && !s.group)
            t->floats[i] =
                fused_minus(mins[v], all_floats(column_of(t, c)->scaled_sums[unit]), t->floats[i]);
        if (!s.halves)
            QT_SETTLE(t->floats[i]);
    }
}

QT_INLINE void multiply_unit(struct tile *t, size_t unit) {
    const int run = t->w.scheme.run;
    QT_UNROLL
    for (int step = 0; step < QUADS; step++) {
        if (run <= QT_UNIT && 4 * step % run == 0)
            start_runs(t, unit * (QT_UNIT / run) + 4 * step / run);
        // Quads q and q + 4 share a packed line, so they go together where the run allows.
        multiply_quad(t, unit, run < QT_UNIT || t->w.unpacked ? step : step / 2 + step % 2 * 4,
                      step);
        if (run <= QT_UNIT && 4 * (step + 1) % run == 0)
            drain_runs(t, unit, 4 * (step + 1));
    }
}

// Sets the floats to scale * sum - min * (the sum of each sub_min times its activations).
QT_INLINE void finish_superblock(struct tile *t) {
    const struct weights *w = &t->w;
    const struct qt_x86_scheme s = w->scheme;
    EACH_REGISTER (t) {
        (void)c;
        if (s.run == QT_SUPERBLOCK)
            t->floats[i] = to_floats(s.halves ? multiply_halves(t->runs[i], all_lanes(0x00010001))
                                              : end_run(t, i));
        else if (s.halves)
            t->floats[i] = to_floats(t->ints[i]);
        t->floats[i] *= weight_scale(w, v, 0, 0);
        t->runs[i] = all_lanes(0);
    }
    if (!s.min_group)
        return;
    QT_UNROLL
    for (int pair = 0; pair < sub_min_pairs(s); pair++) {
        EACH_REGISTER (t) {
            const vlanes sums = all_lanes(qt_load32(column_of(t, c)->sums + 2 * pair));
            t->runs[i] = add_halves(t->runs[i], weight_sub_mins(w, v, pair), sums);
        }
    }
    EACH_REGISTER (t) {
        (void)c;
        t->floats[i] = fused_minus(to_floats(t->runs[i]), weight_min(w, v, 0), t->floats[i]);
    }
}

QT_INLINE void add_period(struct tile *t, size_t unit, vfloats *restrict sums) {
    const int span = t->w.scheme.span;
    if (span == QT_SUPERBLOCK)
        finish_superblock(t);
    EACH_REGISTER (t) {
        if (span == QT_UNIT)
            sums[i] += t->floats[i];
        else if (span < QT_UNIT || span == QT_SUPERBLOCK)
            sums[i] = fused(t->floats[i], all_floats(column_of(t, c)->scales[unit]), sums[i]);
        else
            sums[i] = fused(t->floats[i], weight_scale(&t->w, v, unit, 0), sums[i]);
    }
}

// Spreads the prefetching of a superblock over its eight units; this is one unit's share.
QT_INLINE void prefetch(const uint8_t *superblock, size_t bytes, size_t unit) {
    const uint8_t *first = superblock + unit * (bytes / UNITS);
    __asm__("" : "+r"(first)); // or GCC gives each line's address a register of its own
    QT_UNROLL
    for (size_t at = 0; at < bytes / UNITS; at += QT_LINE)
        __builtin_prefetch(first + at);
}

QT_INLINE void multiply(const struct qt_job *job, const struct qt_format *f, enum qt_engine engine,
                        int rows, int columns, bool unpacked) {
    vlanes runs[MAX_REGISTERS], ints[MAX_REGISTERS];
    vfloats floats[MAX_REGISTERS];
    struct tile tile = {first_superblock(job, f, engine, rows, unpacked),
                        columns,
                        job->activations,
                        runs,
                        ints,
                        floats};
    struct tile *t = &tile;
    const uint8_t *const tiles[] = {job->tiles[0], job->tiles[1], job->tiles[2], job->tiles[3]};
    t->w.tiles = tiles;
    const struct qt_x86_scheme s = t->w.scheme;
    const size_t superblock_bytes = columns * qt_column_bytes(s);
    const size_t tile_superblock_bytes = qt_tile_bytes(f, QT_PACKED, QT_SUPERBLOCK);
    // A GEMV over single tiles reads memory in order, so it prefetches without the job's `ahead`.
    const bool streams = !unpacked && rows == QT_TILE_ROWS;
    const int depth = job->depth, ahead_lines = streams ? 0 : job->ahead_lines;
    const int stream_ahead = columns == 1 ? job->stream_ahead : STREAM_AHEAD;
    const uint8_t *ahead = streams ? tiles[0] + stream_ahead : job->ahead;
    vfloats *sums = (vfloats *)job->sums;
    if (job->first) {
        EACH_REGISTER (t) {
            (void)c, (void)v;
            sums[i] = all_floats(0);
        }
    }
    for (int done = 0; done < depth; done += QT_SUPERBLOCK) {
        const size_t units =
            s.span == QT_SUPERBLOCK ? UNITS : QT_MIN(depth - done, QT_SUPERBLOCK) / QT_UNIT;
        for (size_t first = 0; first < units; first += period_of(s)) {
            EACH_REGISTER (t) {
                (void)c, (void)v;
                t->ints[i] = all_lanes(0);
                t->floats[i] = all_floats(0);
            }
            if (s.run == QT_SUPERBLOCK)
                start_runs(t, 0);
            const size_t end = period_of(s) == UNITS ? units : first + period_of(s);
            size_t unit = first;
            do {
                if (streams)
                    prefetch(ahead + t->w.offset, tile_superblock_bytes, unit);
                for (int line = 0; line < ahead_lines; line++, ahead += QT_LINE)
                    __builtin_prefetch(ahead, 0, 2);
                if (unpacked) // a column block's activations outgrow the second-level cache
                    prefetch(t->superblock + 2 * superblock_bytes, superblock_bytes, unit);
                multiply_unit(t, unit);
            } while (++unit < end);
            add_period(t, first, sums);
        }
        next_superblock(&t->w);
        t->superblock += superblock_bytes;
    }
}
