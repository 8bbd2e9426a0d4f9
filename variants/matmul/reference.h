// The float64 reference that every variant of the matrix product must agree with.
#pragma once

#include "variants/matmul/variant.h"
#include "variants/random/random.h"

// One output, as the float64 product of a native row and activations that are rounded as ggml's CPU
// backend rounds them: to int8 for a quantized format, to BF16 for BF16, and otherwise not at all.
struct qt_expected qt_matmul_reference(enum qt_format_id format, const void *row, const float *x,
                                       int64_t k);

// The same for a precise variant, which rounds no activation.
struct qt_expected qt_precise_reference(enum qt_format_id format, const void *row, const float *x,
                                        int64_t k);

// To nearest, ties to even.
float qt_round_to_bf16(float x);

struct qt_mismatch {
    int64_t row, column;
    float got;
    struct qt_expected expected;
};

// Checks a computed product against its native weights: `samples` outputs, the four corners among
// them, or all outputs if `samples` is 0. Returns false with the first that is out of tolerance.
bool qt_check_product(const struct qt_matmul_problem *problem, const struct qt_product *product,
                      const void *native, size_t row_stride, int64_t samples,
                      struct qt_mismatch *mismatch);
