// The instruction set's int8 multiply, back to back on independent registers.
#pragma once

#include "kernels/x86/vectors.h"

QT_INLINE int64_t peak(int rounds) {
    enum { CHAINS = 12 };
    vlanes sums[CHAINS] = {0}, bytes = all_lanes(0x01020304);
    for (int round = 0; round < rounds; round++) {
        QT_UNROLL
        for (int i = 0; i < CHAINS; i++) {
#ifdef VNNI_ENCODING
            sums[i] = add_quads(sums[i], bytes, bytes);
#elif defined(QT_MODELLED)
            sums[i] = multiply_pairs(sums[i], bytes);
#else
            __asm__ volatile("vpmaddubsw %1, %1, %0" : "=v"(sums[i]) : "v"(bytes));
#endif
        }
    }
    return (int64_t)rounds * CHAINS * (int64_t)sizeof bytes;
}
