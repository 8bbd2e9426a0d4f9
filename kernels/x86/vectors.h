// Vectors of one 32-bit lane per row, as wide as the including file's compiler flags allow.
#pragma once

#include <immintrin.h>

#include "kernels/bytes.h"

#ifdef __AVX512BW__
#include "kernels/x86/vectors512.h"
#else
#include "kernels/x86/vectors256.h"
#endif

typedef uint32_t vlanes __attribute__((vector_size(4 * LANES)));
typedef int32_t vsigned __attribute__((vector_size(4 * LANES)));
typedef uint16_t vhalves __attribute__((vector_size(4 * LANES)));
typedef float vfloats __attribute__((vector_size(4 * LANES)));

// Makes the compiler compute `value` here. GCC would put that off until its next use, and spill.
#ifdef QT_MODELLED
#define QT_SETTLE(value) (void)(value)
#else
#define QT_SETTLE(value) __asm__ volatile("" : "+v"(value))
#endif

QT_INLINE vlanes load_lanes(const void *p) {
    vlanes v;
    memcpy(&v, p, sizeof v);
    return v;
}

QT_INLINE void store_lanes(void *p, vlanes v) {
    memcpy(p, &v, sizeof v);
}

QT_INLINE vlanes all_lanes(uint32_t value) {
    return value + (vlanes){0};
}

QT_INLINE vfloats all_floats(float value) {
    return value - (vfloats){0};
}

QT_INLINE vfloats to_floats(vlanes v) {
    return __builtin_convertvector((vsigned)v, vfloats);
}

// a * b + c
QT_INLINE vfloats fused(vfloats a, vfloats b, vfloats c) {
    return VECTOR(fmadd_ps)(a, b, c);
}

// c - a * b
QT_INLINE vfloats fused_minus(vfloats a, vfloats b, vfloats c) {
    return VECTOR(fnmadd_ps)(a, b, c);
}

// In each lane, the sum of the products of the two signed halves.
QT_INLINE vlanes multiply_halves(vlanes a, vlanes b) {
    return (vlanes)VECTOR(madd_epi16)((vinteger)a, (vinteger)b);
}

// In each half, the sum of two products of an unsigned and a signed byte.
QT_INLINE vlanes multiply_pairs(vlanes unsigned_bytes, vlanes signed_bytes) {
    return (vlanes)VECTOR(maddubs_epi16)((vinteger)unsigned_bytes, (vinteger)signed_bytes);
}

// Each byte, below 16, replaced by that entry of the table.
QT_INLINE vlanes look_up(vlanes table, vlanes indices) {
    return (vlanes)VECTOR(shuffle_epi8)((vinteger)table, (vinteger)indices);
}

#if defined(VNNI_ENCODING) && defined(QT_MODELLED)
QT_INLINE vlanes add_quads(vlanes sum, vlanes unsigned_bytes, vlanes signed_bytes) {
    return (vlanes)VNNI(dpbusd)((vinteger)sum, (vinteger)unsigned_bytes, (vinteger)signed_bytes);
}

QT_INLINE vlanes add_quads_at(vlanes sum, vlanes unsigned_bytes, const int8_t *quad) {
    return add_quads(sum, unsigned_bytes, all_lanes(qt_load32(quad)));
}
#elif defined(VNNI_ENCODING)
// The VNNI instructions are spelled out: around their intrinsics GCC copies every accumulator.
QT_INLINE vlanes add_quads(vlanes sum, vlanes unsigned_bytes, vlanes signed_bytes) {
    __asm__ volatile(VNNI_ENCODING "vpdpbusd %2, %1, %0"
                     : "+v"(sum)
                     : "v"(unsigned_bytes), "v"(signed_bytes));
    return sum;
}

// The same with four signed bytes from memory in every lane.
QT_INLINE vlanes add_quads_at(vlanes sum, vlanes unsigned_bytes, const int8_t *quad) {
    if (LANES == 8) // only AVX-512 broadcasts an operand
        return add_quads(sum, unsigned_bytes, all_lanes(qt_load32(quad)));
    __asm__ volatile("vpdpbusd %2%{1to16%}, %1, %0"
                     : "+v"(sum)
                     : "v"(unsigned_bytes), "m"(*(const int8_t(*)[4])quad));
    return sum;
}
#endif

QT_INLINE vlanes add_halves(vlanes sum, vlanes a, vlanes b) {
#if defined(VNNI_ENCODING) && !defined(QT_MODELLED)
    __asm__ volatile(VNNI_ENCODING "vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + multiply_halves(a, b);
#endif
}
