// The ends of the listings of kernels that multiply in floating point.
#pragma once

#include "variants/matmul/listing.h"

#define FLOAT_GEMV(min, max) QT_BIT(QT_NATIVE), .stack = 2, QT_COLUMNS(min, max), .precise = true
#define BF16_PANELS(depth_, stack_)                                                                \
    QT_BIT(QT_NATIVE), .depth = (depth_), .stack = (stack_), .min_columns = 4
#define FLOAT_PANELS(depth, stack) BF16_PANELS(depth, stack), .precise = true
#define PRECISE(layouts, depth_, stack_)                                                           \
    layouts, .depth = (depth_), .stack = (stack_), .min_columns = QT_LEAST_BLAS_BATCH,             \
             .precise = true, .only_for_blas = true
