// The peaks that benchmarks compare the kernels with.
#pragma once

#include <stdint.h>

// Runs the widest allowed int8 multiply back to back on the calling thread, for about a
// millisecond, and returns the number of multiply-adds. Each architecture's file defines it.
int64_t qt_matmul_peak_loop(uint32_t allowed);

// The same for fp32, and for BF16, which without an instruction of its own is multiplied as fp32.
int64_t qt_fp32_peak_loop(uint32_t allowed);
int64_t qt_bf16_peak_loop(uint32_t allowed);
