// Seeded random values, to verify and time variants on.
#pragma once

#include "kernels/format.h"

// The next number of a seeded sequence; any state is valid.
uint64_t qt_random(uint64_t *state);

// Blocks with random codes and sub-scales, and finite scales of the size that models have.
// A float weight has such a size itself.
void qt_random_weights(enum qt_format_id format, uint64_t *state, void *blocks, int64_t weights);

// Bell-shaped activations around 0.
void qt_random_activations(uint64_t *state, float *x, int64_t count);
