// QTUNE_CHECK: sampled outputs of a computed node against the host's own dequantizer, in float64.
#pragma once

#include "dispatch/ggml/product.h"

// The result goes to the statistics.
void qt_check_task(const struct qt_task *task);
