// Unaligned little-endian loads, and 16-byte vectors that every architecture's baseline has.
#pragma once

#include <stdint.h>
#include <string.h>

#include "kernels/compiler.h"

typedef uint8_t qt_u8x16 __attribute__((vector_size(16)));
typedef uint32_t qt_u32x4 __attribute__((vector_size(16)));

QT_INLINE uint16_t qt_load16(const void *p) {
    uint16_t v;
    memcpy(&v, p, sizeof v);
    return v;
}

QT_INLINE uint32_t qt_load32(const void *p) {
    uint32_t v;
    memcpy(&v, p, sizeof v);
    return v;
}

QT_INLINE qt_u8x16 qt_load128(const void *p) {
    qt_u8x16 v;
    memcpy(&v, p, sizeof v);
    return v;
}

QT_INLINE void qt_store32(void *p, uint32_t v) {
    memcpy(p, &v, sizeof v);
}

QT_INLINE void qt_store64(void *p, uint64_t v) {
    memcpy(p, &v, sizeof v);
}

QT_INLINE void qt_store128(void *p, qt_u8x16 v) {
    memcpy(p, &v, sizeof v);
}

QT_INLINE float qt_float_from_bits(uint32_t bits) {
    float v;
    memcpy(&v, &bits, sizeof v);
    return v;
}

// Picks four 32-bit lanes of `a` (0 to 3) and `b` (4 to 7).
#ifdef __clang__
#define QT_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define QT_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (qt_u32x4){__VA_ARGS__})
#endif
