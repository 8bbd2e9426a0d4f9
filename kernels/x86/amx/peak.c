// The tile products, back to back on independent tiles.
#include "kernels/x86/amx/amx.h"
#include "kernels/x86/amx/instructions.h"

QT_INLINE int64_t peak(int rounds, bool is_bf16) {
    enum { CHAINS = 4 };
    // Zeros would draw less power than real operands, and so could run at a higher clock.
    uint8_t bytes[QT_TMM_ROWS * QT_TMM_ROW_BYTES];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * 37);
    tile_load(QT_TMM_A, bytes, QT_TMM_ROW_BYTES);
    tile_load(QT_TMM_B, bytes, QT_TMM_ROW_BYTES);
    for (int round = 0; round < rounds; round++) {
        QT_UNROLL
        for (int c = 0; c < CHAINS; c++) {
            if (is_bf16)
                tile_dot_bf16(QT_TMM_C + c, QT_TMM_A, QT_TMM_B);
            else
                tile_dot_signed(QT_TMM_C + c, QT_TMM_A, QT_TMM_B);
        }
    }
    const int depth = is_bf16 ? QT_TMM_ROW_BYTES / 2 : QT_TMM_ROW_BYTES;
    return (int64_t)rounds * CHAINS * QT_TMM_ROWS * QT_TMM_ROWS * depth;
}

int64_t qt_peak_amx(int rounds) {
    return peak(rounds, false);
}

int64_t qt_bf16_peak_amx(int rounds) {
    return peak(rounds, true);
}
