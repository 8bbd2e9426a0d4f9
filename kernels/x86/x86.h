// The x86-64 kernels, named family_isa_ROWSxCOLUMNS.
#pragma once

#include "kernels/kernel.h"

qt_kernel_lookup qt_gemv_avx2_16x1, qt_gemv_avx2_16x2, qt_gemv_avx2_16x4, qt_standard_avx2_16x4,
    qt_widened_avx2_16x4;
qt_kernel_lookup qt_gemv_avxvnni_16x1, qt_gemv_avxvnni_16x4, qt_standard_avxvnni_16x3,
    qt_standard_avxvnni_16x4, qt_deep_avxvnni_16x4;
qt_kernel_lookup qt_gemv_avx512bw_16x1, qt_gemv_avx512bw_16x2, qt_gemv_avx512bw_16x4,
    qt_gemv_avx512bw_16x8, qt_standard_avx512bw_32x4, qt_standard_avx512bw_32x6;
qt_kernel_lookup qt_gemv_avx512vnni_16x1, qt_gemv_avx512vnni_16x2, qt_gemv_avx512vnni_16x4,
    qt_gemv_avx512vnni_16x8, qt_gemv_avx512vnni_32x4, qt_standard_avx512vnni_32x4,
    qt_standard_avx512vnni_32x6, qt_standard_avx512vnni_48x4, qt_deep_avx512vnni_32x6,
    qt_deep_avx512vnni_48x4;
qt_kernel_lookup qt_gemv_avx512gfni_16x1;

// Each multiplies back to back, and returns the number of multiply-adds.
int64_t qt_peak_avx2(int rounds);
int64_t qt_peak_avxvnni(int rounds);
int64_t qt_peak_avx512bw(int rounds);
int64_t qt_peak_avx512vnni(int rounds);
