// What runs around the AMX kernels of the matrix product.
#pragma once

#include "variants/matmul/variant.h"

// The driver on tiles of the whole depth, and on tiles as deep as one group of the format's scales.
qt_matmul_run_fn qt_drive_whole_tiles, qt_drive_group_tiles;

// Runs one of the peak loops of kernels/x86/amx/amx.h for about a millisecond.
int64_t qt_peak_on_tiles(int64_t (*loop)(int rounds));
