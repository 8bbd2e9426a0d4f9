// The formats with blocks of 32. A block is an fp16 scale, in Q4_1 and Q5_1 an fp16 term that is
// added to each weight, in Q5_0 and Q5_1 the codes' fifth bits, and then the codes.
#include "kernels/formats/decoders.h"

QT_INLINE void decode(const uint8_t *src, bool has_min, int bits, int index, struct qt_block *out) {
    uint8_t *codes = out->codes + 32 * index;
    out->scale[index] = qt_load16(src);
    if (has_min)
        out->min[index] = qt_load16(src + 2) ^ 0x8000; // negated, since qtune subtracts a min
    src += has_min ? 4 : 2;
    if (bits == 4) {
        qt_split_nibbles(src, codes);
        return;
    }
    for (int half = 0; half < 2; half++) {
        typedef uint64_t u64x2 __attribute__((vector_size(16)));
        const u64x2 fifth = {qt_spread_bits(src[2 * half]), qt_spread_bits(src[2 * half + 1])};
        qt_store128(codes + 16 * half, qt_field(src + 4, 4 * half, 4) | (qt_u8x16)(fifth << 4));
    }
}

void qt_decode_Q4_0(const uint8_t *src, int index, struct qt_block *out) {
    decode(src, false, 4, index, out);
}

void qt_decode_Q4_1(const uint8_t *src, int index, struct qt_block *out) {
    decode(src, true, 4, index, out);
}

void qt_decode_Q5_0(const uint8_t *src, int index, struct qt_block *out) {
    decode(src, false, 5, index, out);
}

void qt_decode_Q5_1(const uint8_t *src, int index, struct qt_block *out) {
    decode(src, true, 5, index, out);
}

void qt_decode_Q8_0(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int i = 0; i < 32; i += 16)
        qt_store128(out->codes + 32 * index + i, qt_load128(src + 2 + i) ^ 0x80);
}
