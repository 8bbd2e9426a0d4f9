// The matrix product on the operands that verify and time it. These are its descriptor's functions.
//
// The experts of a sample lie one after the other and share the activations, and their outputs lie
// one above the other. So the output is also the product of one tall matrix.
#pragma once

#include "variants/matmul/variant.h"

enum { QT_MAX_SAMPLED_EXPERTS = 8 };

size_t qt_matmul_stored_bytes(const struct qt_shape *shape, enum qt_hold hold);
size_t qt_matmul_input_bytes(const struct qt_shape *shape, int64_t n);
int64_t qt_matmul_output_rows(const struct qt_shape *shape);
void qt_matmul_make_stored(const struct qt_shape *shape, void *native);
void qt_matmul_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input);
void qt_matmul_pack(const struct qt_shape *shape, enum qt_hold hold, const void *native, void *out,
                    int ith, int nth);
void qt_matmul_run_on(const struct qt_candidate *variant, const struct qt_operands *operands,
                      struct qt_workspace *workspace, int ith, int nth);
struct qt_expected qt_matmul_expected(const struct qt_operands *operands, int64_t row,
                                      int64_t column);
