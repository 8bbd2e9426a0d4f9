// The AMX kernels of the matrix product. They run on tiles that qt_configure_tiles has set to
// their depth.
#pragma once

#include "kernels/kernel.h"
#include "kernels/x86/amx/config.h"

qt_kernel_lookup qt_standard_amx_16x16, qt_standard_amx_32x32, qt_deep_amx_32x32;

enum { QT_DEEP_AMX_DEPTH = QT_TMM_ROW_BYTES };

// The number of neighbouring weights that share all their scales.
QT_INLINE int qt_standard_amx_depth(const struct qt_format *f) {
    return QT_MIN(f->group ? f->group : f->span, QT_UNIT);
}

// Each multiplies back to back on tiles of the whole depth, and returns the number of
// multiply-adds.
int64_t qt_peak_amx(int rounds);
int64_t qt_bf16_peak_amx(int rounds);
