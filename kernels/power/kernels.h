// The POWER10 kernels. All of them, and their lookups, need QT_CPU_MMA.
//
// A kernel whose name ends in `dcbt` starts a prefetch stream on the weights before it reads them.
#pragma once

#include "kernels/kernel.h"

qt_kernel_lookup qt_mma_standard, qt_mma_standard_dcbt, qt_mma_standard_8x8;
qt_kernel_lookup qt_mma_pingpong, qt_mma_lxvp;
qt_kernel_lookup qt_mma_deep, qt_mma_deep_dcbt;
qt_kernel_lookup qt_mma_gemv1, qt_mma_gemv4;
qt_kernel_lookup qt_vsx_gemv1, qt_vsx_gemv1_dcbt;

// Over the expanded layout, for the grid formats.
qt_kernel_lookup qt_mma_standard_expanded, qt_mma_deep_expanded;
qt_kernel_lookup qt_mma_gemv1_expanded, qt_mma_gemv1_expanded_dcbt, qt_mma_gemv4_expanded;

// Runs outer-product instructions back to back, and returns their number of multiply-adds.
int64_t qt_mma_peak(int rounds);
