// The POWER10 variants that multiply in floating point, and their untuned defaults.
#include "kernels/floats/kernels.h"
#include "variants/matmul/floats/blocking.h"
#include "variants/matmul/peak.h"

enum { MMA = QT_CPU_MMA };

const struct qt_matmul_listing qt_float_listings[] = {
    {"float-gemv/vsx/16x1", MMA, QT_KERNEL(qt_float_gemv_vsx_16x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/vsx/32x1", MMA, QT_KERNEL(qt_float_gemv_vsx_32x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/vsx/64x1", MMA, QT_KERNEL(qt_float_gemv_vsx_64x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/vsx/32x6", MMA, QT_KERNEL(qt_float_gemv_vsx_few), FLOAT_GEMV(2, 12)},
    {"float/mma/16x8k512", MMA, QT_KERNEL(qt_float_mma), FLOAT_PANELS(512, 8)},
    {"float/mma/16x8k1024", MMA, QT_KERNEL(qt_float_mma), FLOAT_PANELS(1024, 8)},
    {"float/mma-bf16/16x8k1024", MMA, QT_KERNEL(qt_bf16_mma), BF16_PANELS(1024, 8)},
    {"precise/mma/16x8k512", MMA, QT_KERNEL(qt_precise_mma), PRECISE(QT_PACKED_OR_NATIVE, 512, 8)},
    {"precise/mma/16x8k512", MMA, QT_KERNEL(qt_precise_mma_expanded),
     PRECISE(QT_BIT(QT_EXPANDED), 512, 8)},
    {0},
};

// As with the quantized formats, ggml keeps small batches until a measurement says otherwise.
const struct qt_matmul_default qt_float_defaults[] = {
    {QT_HANDOFF_VECDOT, QT_NATIVE, 0, 7},     {"float-gemv/vsx/32x1", QT_NATIVE, 0, 1},
    {"float-gemv/vsx/32x6", QT_NATIVE, 0, 4}, {"float/mma-bf16/16x8k1024", QT_NATIVE, 0, 0},
    {"float/mma/16x8k512", QT_NATIVE, 0, 0},  {0},
};

enum { ROUNDS = 1 << 18 };

int64_t qt_fp32_peak_loop(uint32_t allowed) {
    return allowed & qt_cpu_features() & MMA ? qt_fp32_peak_mma(ROUNDS)
                                             : qt_fp32_peak_portable(ROUNDS);
}

int64_t qt_bf16_peak_loop(uint32_t allowed) {
    return allowed & qt_cpu_features() & MMA ? qt_bf16_peak_mma(ROUNDS)
                                             : qt_fp32_peak_portable(ROUNDS);
}
