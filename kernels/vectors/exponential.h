// The exponential function on vectors.
#pragma once

#include "kernels/vectors/vectors.h"

#define LOG2_E 1.44269504f

// Splits t, from -126 to 127, into a fraction of at most 1/2 and an integer. Returns 2^integer.
QT_INLINE vfloat split_exponent(vfloat t, vfloat *fraction) {
    const vfloat biased = t + (ROUNDER + 127);
    *fraction = t - (biased - (ROUNDER + 127));
    return (vfloat)((vuint)biased << 23);
}

// exp(x) for x <= 88. It is exactly 1 at 0, and keeps a NaN. Results below 2^-100 become 0, as
// products with them would be subnormal, and so very slow. The polynomial is the minimax one for
// 2^f, with a relative error of 1e-7.
QT_INLINE vfloat exponential(vfloat x) {
    const vfloat t = x * LOG2_E;
    vfloat f;
    const vfloat power = split_exponent(t, &f);
    vfloat p = add_product(splat(0.00967151281f), f, splat(0.00132647272f));
    p = add_product(splat(0.0555073374f), f, p);
    p = add_product(splat(0.240222421f), f, p);
    p = add_product(splat(0.693146978f), f, p);
    p = add_product(splat(1), f, p);
    return choose(t < -100.0f, splat(0), p * power);
}

// For any x. It overflows a little early, from 88 on.
QT_INLINE vfloat wide_exponential(vfloat x) {
    return choose(x > 88.0f, splat(__builtin_inff()), exponential(x));
}
