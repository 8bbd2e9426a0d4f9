// The K formats: 256 weights under one or two halves, with integer sub-scales.
#include "kernels/formats/decoders.h"

// 16 bytes of sub and sub_min nibbles, 64 of codes, scale, min.
void qt_decode_Q2_K(const uint8_t *src, int index, struct qt_block *out) {
    qt_store128(out->sub, qt_field(src, 0, 4));
    qt_store128(out->sub_min, qt_field(src, 4, 4));
    qt_split_crumbs(src + 16, out->codes);
    out->scale[index] = qt_load16(src + 80);
    out->min[index] = qt_load16(src + 82);
}

// Sets code bit `bit` from 32 bytes, whose bit j serves the codes from 32j on.
QT_INLINE void add_top_bits(const uint8_t *src, int bit, uint8_t *codes) {
    QT_UNROLL
    for (int i = 0; i < 256; i += 16)
        qt_store128(codes + i, qt_load128(codes + i) | qt_field(src + i % 32, i / 32, 1) << bit);
}

// 32 bytes of top bits, 64 of low bits, 12 of 6-bit subs (low nibbles first), scale.
void qt_decode_Q3_K(const uint8_t *src, int index, struct qt_block *out) {
    qt_split_crumbs(src + 32, out->codes);
    add_top_bits(src, 2, out->codes);
    const uint32_t a = qt_load32(src + 96), b = qt_load32(src + 100), c = qt_load32(src + 104);
    const qt_u32x4 low = {a, b, a >> 4, b >> 4}, high = {c << 4, c << 2, c, c >> 2};
    qt_store128(out->sub, (((qt_u8x16)low & 0x0f) | ((qt_u8x16)high & 0x30)) - 32);
    out->scale[index] = qt_load16(src + 108);
}

// The start of Q4_K and Q5_K: scale, min, then 12 bytes. The first four subs and sub_mins fill six
// bits of a byte each; the others have a nibble each and their top bits in what those leave.
QT_INLINE void decode_six_bit_header(const uint8_t *src, int index, struct qt_block *out) {
    const uint32_t subs = qt_load32(src + 4), mins = qt_load32(src + 8), rest = qt_load32(src + 12);
    out->scale[index] = qt_load16(src);
    out->min[index] = qt_load16(src + 2);
    qt_store32(out->sub, subs & 0x3f3f3f3f);
    qt_store32(out->sub + 4, (rest & 0x0f0f0f0f) | (subs >> 2 & 0x30303030));
    qt_store32(out->sub_min, mins & 0x3f3f3f3f);
    qt_store32(out->sub_min + 4, (rest >> 4 & 0x0f0f0f0f) | (mins >> 2 & 0x30303030));
}

// 256 nibbles: each `run` bytes hold that many codes low, and the next as many high.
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

// 128 bytes of low nibbles, 64 of top bits, 16 signed subs, scale.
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
