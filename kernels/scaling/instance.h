// The kernels of scaling, for the vector unit whose header comes first.
#pragma once

#include "kernels/scaling/kernel.h"
#include "kernels/vectors/vectors.h"

typedef float half_vfloat __attribute__((vector_size(2 * LANES), aligned(1), may_alias));
typedef double vdouble __attribute__((vector_size(4 * LANES)));

static double sum_squares(const float *x, int64_t width) {
    enum { CHAINS = 4, HALF = LANES / 2 };
    vdouble sums[CHAINS] = {{0}};
    int64_t i = 0;
    for (; i + CHAINS * HALF <= width; i += CHAINS * HALF) {
        QT_UNROLL
        for (int chain = 0; chain < CHAINS; chain++) {
            const half_vfloat values = *(const half_vfloat *)(x + i + chain * HALF);
            sums[chain] += __builtin_convertvector(values * values, vdouble);
        }
    }
    const vdouble lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    double sum = 0;
    QT_UNROLL
    for (int lane = 0; lane < HALF; lane++)
        sum += lanes[lane];
    for (; i < width; i++)
        sum += x[i] * x[i];
    return sum;
}

static void scale_row(const float *x, float factor, const float *weights, float *y, int64_t width) {
    int64_t i = 0;
    for (; i + LANES <= width; i += LANES)
        store(y + i, weights ? load(x + i) * factor * load(weights + i) : load(x + i) * factor);
    for (; i < width; i++)
        y[i] = weights ? x[i] * factor * weights[i] : x[i] * factor;
}

const struct qt_scaling_kernel FOR_UNIT(qt_scaling_kernel) = {sum_squares, scale_row};
