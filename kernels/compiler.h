// Compiler hints shared by all kernels.
#pragma once

// Tests define QT_MODELLED when they build an x86 kernel on a C model of its instructions. Assembly
// cannot run there, so each piece of it has a twin made of intrinsics.

// Forces inlining, so that each instance of a template sees its parameters as constants. That would
// take minutes to compile with a sanitizer or on the model, so those x86 builds do without.
#if (defined(QT_SANITIZED) && defined(__x86_64__)) || defined(QT_MODELLED)
#define QT_INLINE static inline
#else
#define QT_INLINE static inline __attribute__((always_inline))
#endif

// Fully unrolls the next loop, so that arrays indexed by it live in registers. Sanitized builds
// keep their loops: unrolled and instrumented, they take minutes to compile.
#if defined(QT_SANITIZED) || defined(QT_MODELLED)
#define QT_UNROLL
#elif defined(__clang__)
#define QT_UNROLL _Pragma("clang loop unroll(full)")
#else
#define QT_UNROLL _Pragma("GCC unroll 64")
#endif

#define QT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define QT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define QT_DIV_UP(a, b) (((a) + (b)-1) / (b))
#define QT_COUNT(array) (sizeof(array) / sizeof((array)[0]))
