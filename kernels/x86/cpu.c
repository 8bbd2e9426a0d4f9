#include "kernels/cpu.h"

#include <cpuid.h>
#include <stdbool.h>
#include <stddef.h>

#include "kernels/x86/amx/support.h"

enum {
    YMM_STATE = 0x06,
    ZMM_STATE = 0xe6,
    // Bits of EAX in leaf 7, sub-leaf 1.
    AVX_VNNI_BIT = 1 << 4,
    AVX512_BF16_BIT = 1 << 5,
};

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

static uint32_t vector_features(void) {
    unsigned a, b, c, d, state, state_high;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C))
        return 0;
    // The registers that the operating system saves.
    __asm__("xgetbv" : "=a"(state), "=d"(state_high) : "c"(0));
    if (!has_all(state, YMM_STATE) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !(b & bit_AVX2))
        return 0;

    uint32_t features = QT_CPU_AVX2;
    if (has_all(state, ZMM_STATE) &&
        has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        features |= QT_CPU_AVX512BW | (c & bit_AVX512VNNI ? QT_CPU_AVX512VNNI : 0);
    if (c & bit_GFNI)
        features |= QT_CPU_GFNI;
    if (a < 1 || !__get_cpuid_count(7, 1, &a, &b, &c, &d))
        return features;
    if (a & AVX_VNNI_BIT)
        features |= QT_CPU_AVXVNNI;
    if (features & QT_CPU_AVX512BW && a & AVX512_BF16_BIT)
        features |= QT_CPU_AVX512BF16;
    return features;
}

uint32_t qt_cpu_features(void) {
    const uint32_t features = vector_features();
    return features | qt_amx_features(qt_read_amx_report(), features);
}

enum {
    ALL_VECTORS = QT_CPU_AVX2 | QT_CPU_AVXVNNI | QT_CPU_AVX512BW | QT_CPU_AVX512VNNI | QT_CPU_GFNI |
                  QT_CPU_AVX512BF16,
};

const struct qt_isa qt_isas[] = {
    {"portable", 0},
    {"avx2", QT_CPU_AVX2},
    {"avxvnni", QT_CPU_AVX2 | QT_CPU_AVXVNNI},
    {"avx512bw", QT_CPU_AVX2 | QT_CPU_AVX512BW},
    {"avx512vnni", ALL_VECTORS},
    {"amx", ALL_VECTORS | QT_CPU_AMX_INT8 | QT_CPU_AMX_BF16},
    {NULL, 0},
};
