// QTUNE_CHECK: sampled outputs of a computed node against a float64 reference.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// The result goes to the statistics.
void qt_check_task(const struct qt_task *task);
