// The Arm kernels, named by family, instruction set and register tile. A tile is given as rows by
// columns, for 128-bit vectors.
#pragma once

#include "kernels/kernel.h"

qt_kernel_lookup qt_gemv_neon_16x1, qt_gemv_neon_16x4;
qt_kernel_lookup qt_standard_neon_8x4, qt_deep_neon_8x4;

qt_kernel_lookup qt_gemv_sdot_16x1, qt_gemv_sdot_16x4;
qt_kernel_lookup qt_standard_sdot_4x12, qt_standard_sdot_4x16, qt_standard_sdot_8x4;
qt_kernel_lookup qt_deep_sdot_4x12, qt_deep_sdot_4x16;

qt_kernel_lookup qt_standard_i8mm_8x6, qt_standard_i8mm_8x4;
qt_kernel_lookup qt_deep_i8mm_8x6, qt_deep_i8mm_8x8;

qt_kernel_lookup qt_standard_sve_4x12, qt_deep_sve_4x12;
qt_kernel_lookup qt_standard_sve_i8mm_4x12, qt_deep_sve_i8mm_4x12;

// Each runs its instruction set's product back to back, and returns the number of multiply-adds.
int64_t qt_peak_neon(int rounds);
int64_t qt_peak_sdot(int rounds);
int64_t qt_peak_i8mm(int rounds);
int64_t qt_peak_sve(int rounds);
