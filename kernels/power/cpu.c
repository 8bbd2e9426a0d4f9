#include "kernels/cpu.h"

#include <stddef.h>
#include <sys/auxv.h>

// The kernel's PPC_FEATURE bits; C libraries from before POWER10 lack the names.
enum {
    HWCAP_VSX = 0x00000080,
    HWCAP2_ISA_3_0 = 0x00800000,
    HWCAP2_ISA_3_1 = 0x00040000,
    HWCAP2_MMA = 0x00020000,
};

uint32_t qt_cpu_features(void) {
    const unsigned long hwcap2 = getauxval(AT_HWCAP2);
    uint32_t features = 0;
    if (getauxval(AT_HWCAP) & HWCAP_VSX)
        features |= QT_CPU_VSX;
    if (hwcap2 & HWCAP2_ISA_3_0)
        features |= QT_CPU_POWER9;
    if ((hwcap2 & HWCAP2_ISA_3_1) && (hwcap2 & HWCAP2_MMA))
        features |= QT_CPU_MMA;
    return features;
}

const struct qt_isa qt_isas[] = {
    {"portable", 0},
    {"mma", QT_CPU_VSX | QT_CPU_POWER9 | QT_CPU_MMA},
    {NULL, 0},
};
