// One decoder per format, and the bit handling that they share.
#pragma once

#include "kernels/block.h"
#include "kernels/bytes.h"

// Decodes the file's block at `src` as block number `index` of the superblock.
typedef void qt_decoder(const uint8_t *src, int index, struct qt_block *out);

#define QT_DECLARE_DECODER(format, ...) qt_decoder qt_decode_##format;
QT_FORMATS(QT_DECLARE_DECODER)

#define QT_EACH_BYTE 0x0101010101010101u

// The field of `width` bits at `shift` in each of 16 bytes.
QT_INLINE qt_u8x16 qt_field(const uint8_t *src, int shift, int width) {
    return (qt_u8x16)((qt_u32x4)qt_load128(src) >> shift) & (uint8_t)((1 << width) - 1);
}

// Bit j of `bits` as byte j, 0 or 1.
QT_INLINE uint64_t qt_spread_bits(uint8_t bits) {
    // Seven shifted copies of seven bits cannot carry into each other.
    return ((bits & 127u) * 0x0002040810204081u & QT_EACH_BYTE) | (uint64_t)(bits >> 7) << 56;
}

// Takes seven stored sign bits, and adds an eighth so that an even number of them is set.
QT_INLINE uint8_t qt_even_signs(uint32_t bits) {
    bits &= 127;
    return (uint8_t)(bits | __builtin_parity(bits) << 7);
}

// 16 bytes that hold codes 0 to 15 in their low nibbles and 16 to 31 in their high ones.
QT_INLINE void qt_split_nibbles(const uint8_t *src, uint8_t *codes) {
    qt_store128(codes, qt_field(src, 0, 4));
    qt_store128(codes + 16, qt_field(src, 4, 4));
}

// 256 two-bit codes: in each 32 bytes, four runs of 32 codes from the low bits up.
QT_INLINE void qt_split_crumbs(const uint8_t *src, uint8_t *codes) {
    QT_UNROLL
    for (int i = 0; i < 256; i += 16)
        qt_store128(codes + i, qt_field(src + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2));
}

// Reads `count` nibbles s, and writes the sub-scales 2s + 1 that they mean in the IQ formats.
QT_INLINE void qt_odd_subs(const uint8_t *src, int count, int8_t *sub) {
    for (int i = 0; i < count; i += 2) {
        sub[i] = (int8_t)(2 * (src[i / 2] & 15) + 1);
        sub[i + 1] = (int8_t)(2 * (src[i / 2] >> 4) + 1);
    }
}
