#include "kernels/cpu.h"

#include <asm/hwcap.h>
#include <stddef.h>
#include <sys/auxv.h>

uint32_t qt_cpu_features(void) {
    const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return (first & HWCAP_ASIMD ? QT_CPU_NEON : 0) | (first & HWCAP_ASIMDDP ? QT_CPU_SDOT : 0) |
           (second & HWCAP2_I8MM ? QT_CPU_I8MM : 0) | (first & HWCAP_SVE ? QT_CPU_SVE : 0) |
           (second & HWCAP2_SVEI8MM ? QT_CPU_SVE_I8MM : 0) |
           (second & HWCAP2_BF16 ? QT_CPU_BF16 : 0);
}

const struct qt_isa qt_isas[] = {
    {"portable", 0},
    {"neon", QT_CPU_NEON},
    {"sdot", QT_CPU_NEON | QT_CPU_SDOT},
    {"i8mm", QT_CPU_NEON | QT_CPU_SDOT | QT_CPU_I8MM | QT_CPU_BF16},
    {"sve", QT_CPU_NEON | QT_CPU_SDOT | QT_CPU_I8MM | QT_CPU_BF16 | QT_CPU_SVE | QT_CPU_SVE_I8MM},
    {NULL, 0},
};
