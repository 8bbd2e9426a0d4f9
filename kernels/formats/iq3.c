// The IQ3 formats: each 8 weights are two grid entries of magnitudes, and 8 signs for code bit 3.
#include "kernels/formats/decoders.h"
#include "kernels/formats/grids.h"

QT_INLINE uint64_t octet(uint32_t first, uint32_t second, uint8_t signs) {
    return first | (uint64_t)second << 32 | qt_spread_bits(signs) << 3;
}

// A block is the scale, 64 grid indices, and then for each 32 weights four sets of 7 signs and a
// 4-bit sub-scale.
void qt_decode_IQ3_XXS(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int group = 0; group < 8; group++) {
        const uint8_t *entries = src + 2 + 8 * group;
        const uint32_t signs = qt_load32(src + 66 + 4 * group);
        out->sub[group] = (int8_t)(2 * (signs >> 28) + 1);
        QT_UNROLL
        for (int j = 0; j < 4; j++)
            qt_store64(out->codes + 32 * group + 8 * j,
                       octet(qt_grid_iq3_xxs[entries[2 * j]], qt_grid_iq3_xxs[entries[2 * j + 1]],
                             qt_even_signs(signs >> 7 * j)));
    }
}

// A block is the scale, 64 low bytes of grid indices, their 64 ninth bits, 32 bytes of signs, and 8
// 4-bit sub-scales.
void qt_decode_IQ3_S(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int group = 0; group < 8; group++) {
        const uint8_t *entries = src + 2 + 8 * group;
        const unsigned ninth = src[66 + group];
        QT_UNROLL
        for (int j = 0; j < 8; j += 2)
            qt_store64(out->codes + 32 * group + 4 * j,
                       octet(qt_grid_iq3_s[entries[j] | (ninth >> j & 1) << 8],
                             qt_grid_iq3_s[entries[j + 1] | (ninth >> (j + 1) & 1) << 8],
                             src[74 + 4 * group + j / 2]));
    }
    qt_odd_subs(src + 106, 8, out->sub);
}
