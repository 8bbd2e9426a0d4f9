// The AArch64 variants that multiply in floating point, and their untuned defaults.
#include "kernels/floats/kernels.h"
#include "variants/matmul/floats/blocking.h"
#include "variants/matmul/peak.h"

enum { NEON = QT_CPU_NEON, BF16 = NEON | QT_CPU_BF16 };

const struct qt_matmul_listing qt_float_listings[] = {
    {"float-gemv/neon/16x1", NEON, QT_KERNEL(qt_float_gemv_neon_16x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/neon/32x1", NEON, QT_KERNEL(qt_float_gemv_neon_32x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/neon/64x1", NEON, QT_KERNEL(qt_float_gemv_neon_64x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/neon/32x6", NEON, QT_KERNEL(qt_float_gemv_neon_few), FLOAT_GEMV(2, 48)},
    {"float/neon/16x6k1024", NEON, QT_KERNEL(qt_float_neon), FLOAT_PANELS(1024, 4)},
    {"float/neon/16x6k256", NEON, QT_KERNEL(qt_float_neon), FLOAT_PANELS(256, 2)},
    {"float/bf16/16x6k1024", BF16, QT_KERNEL(qt_bf16_bfmmla), BF16_PANELS(1024, 4)},
    {"precise/neon/16x6k1024", NEON, QT_KERNEL(qt_precise_neon),
     PRECISE(QT_PACKED_OR_NATIVE, 1024, 4)},
    {0},
};

// Before version 1.0, ggml sums F16 products in halves here, at twice the rate of fp32.
static bool is_f16(enum qt_format_id format) {
    return format == QT_F16;
}

const struct qt_matmul_default qt_float_defaults[] = {
    {QT_HANDOFF_VECDOT, QT_NATIVE, is_f16, 0},
    {"float-gemv/neon/32x1", QT_NATIVE, 0, 1},
    {"float-gemv/neon/32x6", QT_NATIVE, 0, 6},
    {"float/bf16/16x6k1024", QT_NATIVE, 0, 0},
    {"float-gemv/neon/32x6", QT_NATIVE, 0, 18},
    {"float/neon/16x6k1024", QT_NATIVE, 0, 0},
    {0},
};

enum { ROUNDS = 1 << 17 };

int64_t qt_fp32_peak_loop(uint32_t allowed) {
    return allowed & qt_cpu_features() & NEON ? qt_fp32_peak_neon(ROUNDS)
                                              : qt_fp32_peak_portable(ROUNDS);
}

int64_t qt_bf16_peak_loop(uint32_t allowed) {
    return (allowed & qt_cpu_features() & BF16) == BF16 ? qt_bf16_peak_bfmmla(ROUNDS)
                                                        : qt_fp32_peak_loop(allowed);
}
