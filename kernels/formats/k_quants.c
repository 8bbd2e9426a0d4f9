// The K formats. A block of 256 weights has an fp16 scale, in some formats an fp16 min, and integer
// sub-scales.
#include "kernels/formats/decoders.h"

// A block is 16 bytes with a 4-bit sub-scale and sub-min each, 64 bytes of codes, the scale and the
// min.
void qt_decode_Q2_K(const uint8_t *src, int index, struct qt_block *out) {
    qt_store128(out->sub, qt_field(src, 0, 4));
    qt_store128(out->sub_min, qt_field(src, 4, 4));
    qt_split_crumbs(src + 16, out->codes);
    out->scale[index] = qt_load16(src + 80);
    out->min[index] = qt_load16(src + 82);
}

// Sets bit `bit` of all 256 codes. Bit j of byte i of `src` belongs to code 32j + i.
QT_INLINE void add_top_bits(const uint8_t *src, int bit, uint8_t *codes) {
    QT_UNROLL
    for (int i = 0; i < 256; i += 16)
        qt_store128(codes + i, qt_load128(codes + i) | qt_field(src + i % 32, i / 32, 1) << bit);
}

// A block is 32 bytes of the codes' top bits, 64 of their low bits, 12 of 6-bit sub-scales (low
// nibbles first), and the scale.
void qt_decode_Q3_K(const uint8_t *src, int index, struct qt_block *out) {
    qt_split_crumbs(src + 32, out->codes);
    add_top_bits(src, 2, out->codes);
    const uint32_t a = qt_load32(src + 96), b = qt_load32(src + 100), c = qt_load32(src + 104);
    const qt_u32x4 low = {a, b, a >> 4, b >> 4}, high = {c << 4, c << 2, c, c >> 2};
    qt_store128(out->sub, (((qt_u8x16)low & 0x0f) | ((qt_u8x16)high & 0x30)) - 32);
    out->scale[index] = qt_load16(src + 108);
}

// Q4_K and Q5_K start with the scale, the min and 12 bytes of 6-bit sub-scales and sub-mins. The
// first four of each take the low six bits of a byte. The others have their low bits in a nibble,
// and their top bits in the two spare bits of those bytes.
QT_INLINE void decode_six_bit_header(const uint8_t *src, int index, struct qt_block *out) {
    const uint32_t subs = qt_load32(src + 4), mins = qt_load32(src + 8), rest = qt_load32(src + 12);
    out->scale[index] = qt_load16(src);
    out->min[index] = qt_load16(src + 2);
    qt_store32(out->sub, subs & 0x3f3f3f3f);
    qt_store32(out->sub + 4, (rest & 0x0f0f0f0f) | (subs >> 2 & 0x30303030));
    qt_store32(out->sub_min, mins & 0x3f3f3f3f);
    qt_store32(out->sub_min + 4, (rest >> 4 & 0x0f0f0f0f) | (mins >> 2 & 0x30303030));
}

// Reads 256 nibbles. Each `run` bytes have `run` codes in their low nibbles, and the next `run`
// codes in their high ones.
QT_INLINE void split_nibble_runs(const uint8_t *src, int run, uint8_t *codes) {
    QT_UNROLL
    for (int i = 0; i < 256; i += 16)
        qt_store128(codes + i, qt_field(src + i / (2 * run) * run + i % run, i / run % 2 * 4, 4));
}

void qt_decode_Q4_K(const uint8_t *src, int index, struct qt_block *out) {
    decode_six_bit_header(src, index, out);
    split_nibble_runs(src + 16, 32, out->codes);
}

void qt_decode_Q5_K(const uint8_t *src, int index, struct qt_block *out) {
    decode_six_bit_header(src, index, out);
    split_nibble_runs(src + 48, 32, out->codes);
    add_top_bits(src + 16, 4, out->codes);
}

// A block is 128 bytes of the codes' low nibbles, 64 of their top bits, 16 signed sub-scales, and
// the scale.
void qt_decode_Q6_K(const uint8_t *src, int index, struct qt_block *out) {
    uint8_t top[256];
    split_nibble_runs(src, 64, out->codes);
    qt_split_crumbs(src + 128, top);
    QT_UNROLL
    for (int i = 0; i < 256; i += 16)
        qt_store128(out->codes + i, qt_load128(out->codes + i) | qt_load128(top + i) << 4);
    qt_store128(out->sub, qt_load128(src + 192));
    out->scale[index] = qt_load16(src + 208);
}
