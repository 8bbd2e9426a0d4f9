// The int8 peak that benchmarks hold the kernels against.
#pragma once

#include <stdint.h>

// Runs the widest allowed int8 multiply back to back on the calling thread, for about a
// millisecond, and returns the number of multiply-adds. Each architecture's file defines it.
int64_t qt_peak_loop(uint32_t allowed);
