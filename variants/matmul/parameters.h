// The searched parameters of the matrix product.
#pragma once

#include "variants/matmul/variant.h"

enum qt_matmul_parameter {
    QT_PREFETCH_BYTES, // how far ahead a kernel of one column asks for its weights
    QT_BLOCK_KIB,      // the most that the quantized columns of one block may take
    // These two measure work by the weights that take as long to multiply by one column.
    QT_PORTION_WEIGHTS, // the least work that a thread takes at a time
    QT_THREAD_WEIGHTS,  // the least work for which one more thread takes part
    QT_MATMUL_PARAMETERS
};

enum { QT_NO_PREFETCH = 1 }; // a distance at which a kernel asks only for what it reads anyway

extern const struct qt_parameter qt_matmul_parameters[];

int qt_matmul_parameter(const struct qt_matmul_problem *problem, enum qt_matmul_parameter parameter,
                        int threads);
