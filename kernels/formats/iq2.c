// The IQ2 formats: each 8 weights are a grid entry of magnitudes, and 8 signs for code bit 2.
#include "kernels/formats/decoders.h"
#include "kernels/formats/grids.h"

QT_INLINE void store_octet(struct qt_block *out, int octet, uint64_t magnitudes, uint8_t signs) {
    qt_store64(out->codes + 8 * octet, magnitudes | qt_spread_bits(signs) << 2);
}

// A block is the scale, and then for each 32 weights four grid indices, four sets of 7 signs and a
// 4-bit sub-scale.
void qt_decode_IQ2_XXS(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int group = 0; group < 8; group++) {
        const uint8_t *entries = src + 2 + 8 * group;
        const uint32_t signs = qt_load32(entries + 4);
        out->sub[group] = (int8_t)(2 * (signs >> 28) + 1);
        QT_UNROLL
        for (int j = 0; j < 4; j++)
            store_octet(out, 4 * group + j, qt_grid_iq2_xxs[entries[j]],
                        qt_even_signs(signs >> 7 * j));
    }
}

// A block is the scale, 32 words of a 9-bit grid index and 7 signs, and 16 4-bit sub-scales.
void qt_decode_IQ2_XS(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int octet = 0; octet < 32; octet++) {
        const unsigned word = qt_load16(src + 2 + 2 * octet);
        store_octet(out, octet, qt_grid_iq2_xs[word & 511], qt_even_signs(word >> 9));
    }
    qt_odd_subs(src + 66, 16, out->sub);
}

// A block is the scale, 32 low bytes of grid indices, 32 bytes of signs, 2 high bits for each
// index, and 16 4-bit sub-scales.
void qt_decode_IQ2_S(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int first = 0; first < 32; first += 4) {
        const unsigned high = src[66 + first / 4];
        QT_UNROLL
        for (int j = 0; j < 4; j++)
            store_octet(out, first + j,
                        qt_grid_iq2_s[src[2 + first + j] | (high >> 2 * j & 3) << 8],
                        src[34 + first + j]);
    }
    qt_odd_subs(src + 74, 16, out->sub);
}
