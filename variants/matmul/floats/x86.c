// The x86-64 variants that multiply in floating point, and their untuned defaults.
#include "kernels/floats/kernels.h"
#include "kernels/x86/amx/amx.h"
#include "variants/matmul/amx.h"
#include "variants/matmul/floats/blocking.h"
#include "variants/matmul/peak.h"
#include "variants/permission/permission.h"

enum {
    AVX2 = QT_CPU_AVX2,
    AVX512 = AVX2 | QT_CPU_AVX512BW,
    AVX512_BF16 = AVX512 | QT_CPU_AVX512BF16,
    AMX = AVX512_BF16 | QT_CPU_AMX_BF16,
};

#define BEFORE_AVX512 .outdone_by = QT_CPU_AVX512BW

// A stack of panels takes 256 KB or less, which is half of the smaller second-level caches.
const struct qt_matmul_listing qt_float_listings[] = {
    {"float-gemv/avx2/16x1", AVX2, QT_KERNEL(qt_float_gemv_avx2_16x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/avx2/32x1", AVX2, QT_KERNEL(qt_float_gemv_avx2_32x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/avx2/64x1", AVX2, QT_KERNEL(qt_float_gemv_avx2_64x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/avx2/32x3", AVX2, QT_KERNEL(qt_float_gemv_avx2_few), FLOAT_GEMV(2, 48)},
    {"float/avx2/16x6k1024", AVX2, QT_KERNEL(qt_float_avx2), FLOAT_PANELS(1024, 4)},
    {"float/avx2/16x6k256", AVX2, QT_KERNEL(qt_float_avx2), FLOAT_PANELS(256, 8)},
    {"precise/avx2/16x6k1024", AVX2, QT_KERNEL(qt_precise_avx2),
     PRECISE(QT_PACKED_OR_NATIVE, 1024, 4), BEFORE_AVX512},

    {"float-gemv/avx512bw/16x1", AVX512, QT_KERNEL(qt_float_gemv_avx512_16x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/avx512bw/32x1", AVX512, QT_KERNEL(qt_float_gemv_avx512_32x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/avx512bw/64x1", AVX512, QT_KERNEL(qt_float_gemv_avx512_64x1), FLOAT_GEMV(0, 1)},
    {"float-gemv/avx512bw/32x6", AVX512, QT_KERNEL(qt_float_gemv_avx512_few), FLOAT_GEMV(2, 48)},
    {"float/avx512bw/32x12k1024", AVX512, QT_KERNEL(qt_float_avx512), FLOAT_PANELS(1024, 4)},
    {"float/avx512bw/32x12k512", AVX512, QT_KERNEL(qt_float_avx512), FLOAT_PANELS(512, 4)},
    {"float/avx512bf16/32x12k2048", AVX512_BF16, QT_KERNEL(qt_bf16_avx512), BF16_PANELS(2048, 4)},
    {"precise/avx512bw/32x12k1024", AVX512, QT_KERNEL(qt_precise_avx512),
     PRECISE(QT_PACKED_OR_NATIVE, 1024, 4)},

    {"float/amx/32x32k512", AMX, QT_KERNEL(qt_bf16_amx), BF16_PANELS(512, 8),
     .run = qt_drive_whole_tiles},
    {"float/amx/32x32k2048", AMX, QT_KERNEL(qt_bf16_amx), BF16_PANELS(2048, 4),
     .run = qt_drive_whole_tiles},
    {0},
};

// The avx2 rows are measured on Zen 3, and the AVX-512 ones on Zen 4.
const struct qt_matmul_default qt_float_defaults[] = {
    {"float-gemv/avx512bw/16x1", QT_NATIVE, 0, 1},
    {"float-gemv/avx512bw/32x6", QT_NATIVE, 0, 18},
    {"float/amx/32x32k2048", QT_NATIVE, 0, 0},
    {"float/avx512bf16/32x12k2048", QT_NATIVE, 0, 0},
    {"float/avx512bw/32x12k1024", QT_NATIVE, 0, 0},
    {"float-gemv/avx2/32x1", QT_NATIVE, 0, 1},
    {"float-gemv/avx2/32x3", QT_NATIVE, 0, 18},
    {"float/avx2/16x6k1024", QT_NATIVE, 0, 0},
    {0},
};

enum { ROUNDS = 1 << 18 };

static bool has(uint32_t allowed, uint32_t features) {
    return (allowed & qt_cpu_features() & features) == features;
}

int64_t qt_fp32_peak_loop(uint32_t allowed) {
    if (has(allowed, AVX512))
        return qt_fp32_peak_avx512(ROUNDS);
    return has(allowed, AVX2) ? qt_fp32_peak_avx2(ROUNDS) : qt_fp32_peak_portable(ROUNDS);
}

int64_t qt_bf16_peak_loop(uint32_t allowed) {
    if (allowed & qt_granted_features() & QT_CPU_AMX_BF16)
        return qt_peak_on_tiles(qt_bf16_peak_amx);
    return has(allowed, AVX512_BF16) ? qt_bf16_peak_avx512(ROUNDS) : qt_fp32_peak_loop(allowed);
}
