// The delta rule's kernels, for the vector unit whose header comes first.
#pragma once

#include "kernels/delta_net/chunk.h"
#include "kernels/delta_net/step.h"

const struct qt_delta_kernel FOR_UNIT(qt_delta_kernel) = {delta_step, delta_load_state, delta_chunk,
                                                          delta_store_state};
