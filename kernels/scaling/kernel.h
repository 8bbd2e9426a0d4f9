// Rows times a factor of their own: one that is given, as a router's weight for an expert's output,
// or one that makes their root mean square 1.
#pragma once

#include "kernels/units/units.h"

// `y` may be `x`.
struct qt_scaling_kernel {
    // As in ggml, each square is rounded to a float, and they are summed as doubles.
    double (*sum_squares)(const float *x, int64_t width);
    // y = x * factor, and that times `weights` unless they are NULL.
    void (*scale)(const float *x, float factor, const float *weights, float *y, int64_t width);
};

QT_DECLARE_FOR_UNITS(qt_scaling_kernel)
