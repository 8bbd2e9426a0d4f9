// Q1_0, Q2_0 and PQ2_0. A block is an fp16 scale, and then the codes in order from the low bits up.
#include "kernels/formats/decoders.h"

void qt_decode_Q1_0(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int i = 0; i < 16; i++)
        qt_store64(out->codes + index * 128 + 8 * i, qt_spread_bits(src[2 + i]));
}

QT_INLINE void decode_two_bits(const uint8_t *src, int weights, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int i = 0; i < weights; i += 8) {
        uint64_t codes = qt_load16(src + 2 + i / 4);
        codes = (codes | codes << 24) & 0x000000ff000000ffu;
        codes |= codes << 12;
        qt_store64(out->codes + index * weights + i, (codes | codes << 6) & 3 * QT_EACH_BYTE);
    }
}

void qt_decode_Q2_0(const uint8_t *src, int index, struct qt_block *out) {
    decode_two_bits(src, 64, index, out);
}

void qt_decode_PQ2_0(const uint8_t *src, int index, struct qt_block *out) {
    decode_two_bits(src, 128, index, out);
}
