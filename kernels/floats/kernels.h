// The kernels that multiply in floating point. Each is a qt_kernel_lookup.
//
// `float` and `float_gemv` take the float formats, and `precise` the quantized ones. None of them
// rounds an activation. `bf16` takes BF16 alone, and rounds activations to it.
#pragma once

#include "kernels/kernel.h"

// Runs an instruction set's multiply-add back to back, and returns the number of products.
typedef int64_t qt_peak_fn(int rounds);

#define QT_FLOAT_GEMVS(isa)                                                                        \
    qt_float_gemv_##isa##_16x1, qt_float_gemv_##isa##_32x1, qt_float_gemv_##isa##_64x1,            \
        qt_float_gemv_##isa##_few

qt_kernel_lookup qt_float_portable, qt_precise_portable, qt_float_gemv_portable_16x1;

#if defined(__x86_64__)
qt_kernel_lookup qt_float_avx2, qt_precise_avx2, QT_FLOAT_GEMVS(avx2);
qt_kernel_lookup qt_float_avx512, qt_precise_avx512, qt_bf16_avx512, qt_bf16_amx;
qt_kernel_lookup QT_FLOAT_GEMVS(avx512);
qt_peak_fn qt_fp32_peak_avx2, qt_fp32_peak_avx512, qt_bf16_peak_avx512;
#elif defined(__aarch64__)
qt_kernel_lookup qt_float_neon, qt_precise_neon, QT_FLOAT_GEMVS(neon);
qt_kernel_lookup qt_bf16_bfmmla;
qt_peak_fn qt_fp32_peak_neon, qt_bf16_peak_bfmmla;
#else
qt_kernel_lookup qt_float_mma, qt_precise_mma, qt_precise_mma_expanded, qt_bf16_mma;
qt_kernel_lookup QT_FLOAT_GEMVS(vsx);
qt_peak_fn qt_fp32_peak_mma, qt_bf16_peak_mma;
#endif
qt_peak_fn qt_fp32_peak_portable;
