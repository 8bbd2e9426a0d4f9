// Kernels in plain C, for any CPU.
#pragma once

#include "kernels/kernel.h"

qt_kernel_lookup qt_portable_standard; // packed tiles through a panel
qt_kernel_lookup qt_portable_gemv;     // packed tiles, a superblock at a time
qt_kernel_lookup qt_portable_rowdot;   // the file's own blocks, a row at a time

// Runs `rounds` rounds of independent int8 multiply-adds, and returns their number.
int64_t qt_portable_peak(int64_t rounds);
