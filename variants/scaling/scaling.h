// Scales each row by a factor of its own. kernels/scaling/kernel.h has the two kinds.
#pragma once

#include "kernels/scaling/kernel.h"
#include "variants/units/registry.h"

extern const struct qt_operation qt_scaling_operation;

// The sizes of a shape. Its n counts rows.
enum { QT_ROW_WIDTH, QT_IS_NORM };

static inline struct qt_shape qt_scaling_shape(int64_t width, bool is_norm) {
    return (struct qt_shape){&qt_scaling_operation, 0, {width, is_norm}};
}

struct qt_scaling_problem {
    int64_t width;
    int64_t counts[3]; // of rows, in three dimensions
    const float *x;
    size_t x_strides[3];  // bytes
    float *y;             // without gaps; it may be x, if that has none either
    const float *factors; // one for each row; NULL for a norm
    float epsilon;
    const float *weights; // of a norm, or NULL
};

// Threads 0 to nth - 1 all call this. It needs no workspace.
void qt_scaling_drive(const struct qt_unit_variant *variant,
                      const struct qt_scaling_problem *problem, int ith, int nth);

struct qt_expected qt_scaling_expected(const struct qt_scaling_problem *problem, int64_t row,
                                       int64_t index);

// The operands that verify and time it: the input has the rows, and then a factor for each. Nothing
// of the stored operand is read.
struct qt_scaling_problem qt_scaling_problem_of(const struct qt_operands *operands);
