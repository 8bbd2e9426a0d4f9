// The two steps of the convolution before a recurrent layer. kernels/convolution/kernel.h has them.
#pragma once

#include "kernels/convolution/kernel.h"
#include "variants/threads/workspace.h"
#include "variants/units/registry.h"

extern const struct qt_operation qt_convolution_operation;

// The sizes of a shape. Its n counts the tokens of one sequence.
enum { QT_CHANNELS, QT_TAPS, QT_IS_JOIN };

static inline struct qt_shape qt_convolution_shape(int64_t channels, int64_t taps, bool is_join) {
    return (struct qt_shape){&qt_convolution_operation, 0, {channels, taps, is_join}};
}

struct qt_convolution_problem {
    bool is_join;
    struct qt_convolution_job first; // all channels of the first sequence
    // The windows of the next sequence follow without a gap, as do its earlier values in a join.
    int64_t sequences;
    size_t token_sequence_stride;
};

// Threads 0 to nth - 1 all call this, on a workspace that has been reserved for that many.
void qt_convolution_drive(const struct qt_unit_variant *variant,
                          const struct qt_convolution_problem *problem,
                          struct qt_workspace *workspace, int ith, int nth);

// A join's `position` counts along the window, and a filter's the tokens.
struct qt_expected qt_convolution_expected(const struct qt_convolution_problem *problem,
                                           int64_t sequence, int64_t channel, int64_t position);

// The operands that verify and time it are one sequence, with the constants as the stored operand.
struct qt_convolution_problem qt_convolution_problem_of(const struct qt_operands *operands);
