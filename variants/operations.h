// The table of operations. For a row NAME, qt_NAME_operation is its descriptor, qt_NAME_tuning is
// its adapter in the tuner, and qt_NAME_nodes is its adapter in the hook.
//
// The first row was once the only operation, so reports in JSON keep it at their top level.
#pragma once

// clang-format off
#define QT_OPERATIONS(X) \
    X(matmul) \
    X(attention) \
    X(delta_net) \
    X(convolution) \
    X(block) \
    X(scaling) \
    /* end of the table */
// clang-format on
