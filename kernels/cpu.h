// What this CPU can run, as the operating system reports it.
#pragma once

#include <stdint.h>

enum qt_feature {
    QT_CPU_AVX2 = 1 << 0, // with FMA and F16C
    QT_CPU_AVXVNNI = 1 << 1,
    QT_CPU_AVX512BW = 1 << 2, // with F, DQ and VL
    QT_CPU_AVX512VNNI = 1 << 3,
    QT_CPU_GFNI = 1 << 4,
    QT_CPU_AVX512BF16 = 1 << 5,
    QT_CPU_AMX_INT8 = 1 << 6, // with AVX512BW and AVX512VNNI
    QT_CPU_AMX_BF16 = 1 << 7, // with those and AVX512BF16

    QT_CPU_NEON = 1 << 8,
    QT_CPU_SDOT = 1 << 9,
    QT_CPU_I8MM = 1 << 10,
    QT_CPU_SVE = 1 << 11,
    QT_CPU_SVE_I8MM = 1 << 12,
    QT_CPU_BF16 = 1 << 13,

    QT_CPU_VSX = 1 << 16,
    QT_CPU_POWER9 = 1 << 17,
    QT_CPU_MMA = 1 << 18, // with the rest of ISA 3.1
};

// A process must ask the operating system before it uses these.
#define QT_CPU_ON_REQUEST ((uint32_t)QT_CPU_AMX_INT8 | QT_CPU_AMX_BF16)

uint32_t qt_cpu_features(void);

// Features that change which kernels run or how fast, as words for people and for the machine key.
const char *qt_feature_name(enum qt_feature feature); // NULL for an unused bit

// A value of QTUNE_ISA and all the features that it allows.
struct qt_isa {
    const char *name;
    uint32_t allowed;
};

// This architecture's instruction sets from "portable" upwards, ended by a NULL name.
extern const struct qt_isa qt_isas[];
