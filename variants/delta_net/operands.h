// The operands on which the delta rule is verified and timed: one sequence, whose stored operand is
// the state. The input has all of q, then k, v, the gates and the betas, each token by token.
#pragma once

#include "variants/delta_net/delta_net.h"

size_t qt_delta_stored_bytes(const struct qt_shape *shape, enum qt_hold hold);
size_t qt_delta_input_bytes(const struct qt_shape *shape, int64_t n);
void qt_delta_make_stored(const struct qt_shape *shape, void *state);
void qt_delta_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input);

struct qt_delta_problem qt_delta_problem_of(const struct qt_operands *operands);
