// The float64 reference that every variant is held to, and seeded operands to try them on.
#pragma once

#include "variants/variant.h"

// The next number of a seeded sequence; any state is valid.
uint64_t qt_random(uint64_t *state);

// Blocks with random codes and sub-scales, and finite scales of the size that models have.
void qt_random_weights(enum qt_format_id format, uint64_t *state, void *blocks, int64_t weights);

// Bell-shaped activations around 0.
void qt_random_activations(uint64_t *state, float *x, int64_t count);

// One output as the float64 product of the quantized operands, and how far a result may be off.
struct qt_expected {
    double value, tolerance;
};

struct qt_expected qt_reference(enum qt_format_id format, const void *row, const float *x,
                                int64_t k);

struct qt_mismatch {
    int64_t row, column;
    float got;
    struct qt_expected expected;
};

// Checks a computed product against its native weights: `samples` outputs, the four corners among
// them, or all outputs if `samples` is 0. Returns false with the first that is out of tolerance.
bool qt_check_product(const struct qt_problem *problem, const struct qt_product *product,
                      const void *native, size_t row_stride, int64_t samples,
                      struct qt_mismatch *mismatch);
