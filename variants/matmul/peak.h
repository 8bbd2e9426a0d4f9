// The int8 peak that benchmarks compare the kernels with.
#pragma once

#include <stdint.h>

// Runs the widest allowed int8 multiply back to back on the calling thread, for about a
// millisecond, and returns the number of multiply-adds. Each architecture's file defines it.
int64_t qt_matmul_peak_loop(uint32_t allowed);
