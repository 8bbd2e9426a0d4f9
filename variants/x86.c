// The x86-64 variants and their untuned defaults.
#include "kernels/x86/x86.h"
#include "kernels/portable/portable.h"
#include "variants/catalog.h"
#include "variants/peak.h"

enum {
    AVX2 = QT_CPU_AVX2,
    AVXVNNI = AVX2 | QT_CPU_AVXVNNI,
    AVX512 = AVX2 | QT_CPU_AVX512VNNI,
};

#define GEMV(min, max) QT_BIT(QT_PACKED), .stack = 1, .min_columns = (min), .max_columns = (max)
#define PANELS(depth_, stack_) .depth = (depth_), .stack = (stack_), .min_columns = 4

const struct qt_listing qt_listings[] = {
    {"gemv/avx2/32x1", AVX2, qt_gemv_avx2_32x1, GEMV(0, 2)},
    {"gemv/avx2/16x4", AVX2, qt_gemv_avx2_16x4, GEMV(2, 32)},
    {"standard/avx2/16x4", AVX2, qt_standard_avx2_16x4, QT_PACKED_OR_NATIVE, PANELS(2048, 4)},

    {"gemv/avxvnni/32x1", AVXVNNI, qt_gemv_avxvnni_32x1, GEMV(0, 2)},
    {"gemv/avxvnni/16x4", AVXVNNI, qt_gemv_avxvnni_16x4, GEMV(2, 32)},
    {"standard/avxvnni/16x4", AVXVNNI, qt_standard_avxvnni_16x4, QT_PACKED_OR_NATIVE,
     PANELS(2048, 4)},

    {"gemv/avx512vnni/64x1", AVX512, qt_gemv_avx512vnni_64x1, GEMV(0, 2)},
    {"gemv/avx512vnni/32x4", AVX512, qt_gemv_avx512vnni_32x4, GEMV(2, 32)},
    {"standard/avx512vnni/32x6", AVX512, qt_standard_avx512vnni_32x6, QT_PACKED_OR_NATIVE,
     PANELS(4096, 2)},
    {"deep/avx512vnni/32x6", AVX512, qt_deep_avx512vnni_32x6, QT_PACKED_OR_NATIVE, PANELS(4096, 2)},
    {0},
};

const struct qt_default qt_defaults[] = {
    {"gemv/avx512vnni/64x1", QT_PACKED, 0, 1},     {"gemv/avx512vnni/32x4", QT_PACKED, 0, 16},
    {"deep/avx512vnni/32x6", QT_PACKED, 0, 0},     {"standard/avx512vnni/32x6", QT_PACKED, 0, 0},
    {"gemv/avxvnni/32x1", QT_PACKED, 0, 1},        {"gemv/avxvnni/16x4", QT_PACKED, 0, 8},
    {"standard/avxvnni/16x4", QT_PACKED, 0, 0},    {"gemv/avx2/32x1", QT_PACKED, 0, 1},
    {"gemv/avx2/16x4", QT_PACKED, 0, 8},           {"standard/avx2/16x4", QT_PACKED, 0, 0},

    {QT_HANDOFF_VECDOT, QT_NATIVE, 0, 16},         {"deep/avx512vnni/32x6", QT_NATIVE, 0, 0},
    {"standard/avx512vnni/32x6", QT_NATIVE, 0, 0}, {"standard/avxvnni/16x4", QT_NATIVE, 0, 0},
    {"standard/avx2/16x4", QT_NATIVE, 0, 0},       {0},
};

int64_t qt_peak_loop(uint32_t allowed) {
    const uint32_t usable = allowed & qt_cpu_features();
    const int rounds = 1 << 19;
    if ((usable & AVX512) == AVX512)
        return qt_peak_avx512vnni(rounds);
    if ((usable & AVXVNNI) == AVXVNNI)
        return qt_peak_avxvnni(rounds);
    return usable & AVX2 ? qt_peak_avx2(rounds) : qt_portable_peak(1 << 15);
}
