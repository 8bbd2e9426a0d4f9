// The vector units of this architecture. An operation whose kernels need nothing but the vector
// layer writes them once, lists them in kernels/units/instances.h, and gets them for every unit.
#pragma once

#include "kernels/cpu.h"

// X(name, features, argument), with the best first.
// clang-format off
#if defined(__x86_64__)
#define QT_OWN_UNITS(X, A) X(avx512bw, QT_CPU_AVX2 | QT_CPU_AVX512BW, A) X(avx2, QT_CPU_AVX2, A)
#elif defined(__aarch64__)
#define QT_OWN_UNITS(X, A) X(neon, QT_CPU_NEON, A)
#else
#define QT_OWN_UNITS(X, A) X(vsx, QT_CPU_VSX | QT_CPU_POWER9, A)
#endif
#define QT_VECTOR_UNITS(X, A) QT_OWN_UNITS(X, A) X(portable, 0, A)

#define QT_UNIT_DECLARATION(unit, features, name) extern const struct name name##_##unit;
#define QT_UNIT_ADDRESS(unit, features, name) &name##_##unit,
// clang-format on

// Declares NAME_UNIT, a constant struct NAME, for each unit; and lists their addresses.
#define QT_DECLARE_FOR_UNITS(name) QT_VECTOR_UNITS(QT_UNIT_DECLARATION, name)
#define QT_FOR_UNITS(name) QT_VECTOR_UNITS(QT_UNIT_ADDRESS, name)
