// All that the x86 kernels take from the CPU: its intrinsics, and three instructions in assembly.
// The tests replace this header with a model in plain C, to run kernels that their CPU lacks.
#pragma once

#include <immintrin.h>

#include "kernels/vectors/types.h"

#define VECTOR_REGISTER "v"

// Adds the products of two pairs of int16. With intrinsics, GCC would reorder the sums and spill.
QT_INLINE vint add_short_products(vint sums, vint a, vint b) {
    vint products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sums), "=v"(products)
            : "v"(a), "vm"(b));
    return sums;
}

// Adds the products of four bytes. GCC 12 would copy the sums around the intrinsic.
QT_INLINE vint add_byte_products(vint sums, vint unsigned_bytes, vint signed_bytes) {
#if LANES == 16
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
#else
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(unsigned_bytes), "x"(signed_bytes));
#endif
    return sums;
}

// Adds the products of two pairs of BF16. They are exact, but subnormals count as zeros.
QT_INLINE vfloat add_bf16_products(vfloat sums, vfloat a, vfloat b) {
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
