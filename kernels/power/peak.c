#include "kernels/power/kernels.h"
#include "kernels/power/vector.h"

enum { ACCUMULATORS = 8, PRODUCTS_PER_GER = 64 };

int64_t qt_mma_peak(int rounds) {
    __vector_quad acc[ACCUMULATORS];
    u8x16 operands[ACCUMULATORS];
    // The operands and results are hidden from the compiler, which would otherwise merge the
    // accumulators or drop them.
    QT_UNROLL
    for (int i = 0; i < ACCUMULATORS; i++) {
        operands[i] = qt_bytes(i);
        __asm__ volatile("" : "+v"(operands[i]));
        __builtin_mma_xvi8ger4(&acc[i], operands[i], operands[i]);
    }
    for (int round = 1; round < rounds; round++) {
        QT_UNROLL
        for (int i = 0; i < ACCUMULATORS; i++)
            __builtin_mma_xvi8ger4pp(&acc[i], operands[i], operands[i]);
    }
    QT_UNROLL
    for (int i = 0; i < ACCUMULATORS; i++) {
        u8x16 sums[4];
        __builtin_mma_disassemble_acc(sums, &acc[i]);
        __asm__ volatile("" : : "v"(sums[0]));
    }
    return (int64_t)rounds * ACCUMULATORS * PRODUCTS_PER_GER;
}
