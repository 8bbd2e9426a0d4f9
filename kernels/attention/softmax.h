// The online softmax, and the soft cap that may precede it.
#pragma once

#include "kernels/attention/panels.h"
#include "kernels/vectors/exponential.h"

// tanh |x| = -e / (2 + e) with e = exp(-2 |x|) - 1, whose series keeps small x accurate.
QT_INLINE vfloat hyperbolic_tangent(vfloat x) {
    const vfloat unbounded = magnitude(x) * (-2 * LOG2_E);
    vfloat f;
    const vfloat power = split_exponent(choose(unbounded < -64.0f, splat(-64), unbounded), &f);
    const vfloat r = f * (1 / LOG2_E);
    vfloat series = splat(1.0f / 5040);
    static const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 1.0f / 2};
    QT_UNROLL
    for (size_t i = 0; i < QT_COUNT(terms); i++)
        series = add_product(splat(terms[i]), r, series);
    const vfloat e = add_product(power - 1, power, add_product(r, r * r, series));
    return (vfloat)((vint)magnitude(e / (2 + e)) | ((vint)x & INT32_MIN));
}

static void cap_scores(float *scores, int count, float cap) {
    for (int i = 0; i < count; i += LANES)
        store(scores + i, cap * hyperbolic_tangent(load(scores + i) / cap));
}

QT_INLINE vfloat hide_unseen(vfloat scores, vuint seen, vuint bit) {
    return choose((seen & bit) == 0, splat(-__builtin_inff()), scores);
}

QT_INLINE void hide_unseen_cells(const struct qt_softmax *job) {
    uint32_t halves[2][LANES];
    for (int row = 0; row < LANES; row++) {
        halves[0][row] = (uint32_t)job->seen[row];
        halves[1][row] = (uint32_t)(job->seen[row] >> 32);
    }
    for (int first = 0; first < job->count; first += 32) {
        const vuint seen = (vuint)load(halves[first / 32]);
        vuint bit = (vuint)splat_int(1);
        float *const end = job->scores + QT_MIN(job->count, first + 32) * LANES;
        for (float *at = job->scores + first * LANES; at < end; at += LANES, bit += bit)
            store(at, hide_unseen(load(at), seen, bit));
    }
}

// A row's weights are added in the order of the cells. So leaving out cells that it does not see,
// which depends on the rows beside it, changes no bit.
static void softmax_of_vector(const struct qt_softmax *job) {
    float *const scores = job->scores;
    const int count = job->count;
    if (job->seen)
        hide_unseen_cells(job);

    const vfloat old = load(job->maxima);
    vfloat tops[4] = {old, old, old, old};
    int cell = 0;
    for (; cell + 4 <= count; cell += 4) {
        QT_UNROLL
        for (int i = 0; i < 4; i++)
            tops[i] = larger(tops[i], load(scores + (cell + i) * LANES));
    }
    for (; cell < count; cell++)
        tops[0] = larger(tops[0], load(scores + cell * LANES));
    const vfloat top = larger(larger(tops[0], tops[1]), larger(tops[2], tops[3]));

    vfloat total = {0};
    for (cell = 0; cell < count; cell++) {
        const vfloat weights = exponential(load(scores + cell * LANES) - top);
        store(scores + cell * LANES, weights);
        total += weights;
    }
    const vfloat decay = exponential(old - top);
    store(job->maxima, top);
    store(job->decays, decay);
    store(job->totals, add_product(total, decay, load(job->totals)));
}

// The weights are 0 from the last cell to the end of its vector.
static void softmax_of_row(const struct qt_softmax *job) {
    float *const scores = job->scores;
    const int count = job->count;
    const uint64_t seen = *job->seen;
    if (count % LANES || seen != UINT64_MAX >> (QT_TILE_CELLS - count)) {
        const vuint bits = (vuint)splat_int(1) << (vuint)lane_numbers();
        for (int cell = 0; cell < count; cell += LANES)
            store(scores + cell, hide_unseen(load(scores + cell),
                                             (vuint)splat_int((int32_t)(seen >> cell)), bits));
    }

    vfloat top = splat(*job->maxima), tops = top, earlier = load(job->totals);
    for (int cell = 0; cell < count; cell += LANES)
        tops = larger(tops, load(scores + cell));
    *job->decays = 1;
    if (any_above(tops, top)) { // rare after the first tiles
        const vfloat old = top;
        top = largest_lane(tops);
        const vfloat decay = exponential(old - top);
        earlier *= decay;
        *job->maxima = top[0];
        *job->decays = decay[0];
    }

    vfloat total = {0};
    for (int cell = 0; cell < count; cell += LANES) {
        const vfloat weights = exponential(load(scores + cell) - top);
        store(scores + cell, weights);
        total += weights;
    }
    store(job->totals, earlier + total);
}
