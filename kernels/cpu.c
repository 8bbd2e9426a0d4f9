#include "kernels/cpu.h"

#include <stddef.h>

const char *qt_feature_name(enum qt_feature feature) {
    switch (feature) {
    case QT_CPU_AVX2:
        return "avx2";
    case QT_CPU_AVXVNNI:
        return "avxvnni";
    case QT_CPU_AVX512BW:
        return "avx512bw";
    case QT_CPU_AVX512VNNI:
        return "avx512vnni";
    case QT_CPU_GFNI:
        return "gfni";
    case QT_CPU_AVX512BF16:
        return "avx512bf16";
    case QT_CPU_AMX_INT8:
        return "amx-int8";
    case QT_CPU_AMX_BF16:
        return "amx-bf16";
    case QT_CPU_NEON:
        return "neon";
    case QT_CPU_SDOT:
        return "sdot";
    case QT_CPU_I8MM:
        return "i8mm";
    case QT_CPU_SVE:
        return "sve";
    case QT_CPU_SVE_I8MM:
        return "sve-i8mm";
    case QT_CPU_BF16:
        return "bf16";
    case QT_CPU_VSX:
        return "vsx";
    case QT_CPU_POWER9:
        return "power9";
    case QT_CPU_MMA:
        return "mma";
    }
    return NULL;
}
