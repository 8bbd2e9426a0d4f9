// IQ1_S and IQ1_M: each 8 weights are 8g + 1 or 8g - 1, with g a ternary grid entry of 11 bits.
#include "kernels/formats/decoders.h"
#include "kernels/formats/grids.h"

// A block is the scale, 32 low bytes of grid indices, and a word for each 32 weights. That word has
// 3 high bits for each of four indices, a 3-bit sub-scale and a sign. Since 8g - 1 = -(8(-g) + 1),
// a negative sign is decoded by mirroring the codes and negating the sub-scale.
void qt_decode_IQ1_S(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = qt_load16(src);
    for (int group = 0; group < 8; group++) {
        const unsigned high = qt_load16(src + 34 + 2 * group);
        const uint64_t mirror = -(uint64_t)(high >> 15);
        out->sub[group] = (int8_t)((int)(2 * (high >> 12 & 7) + 1) * (1 - 2 * (int)(high >> 15)));
        QT_UNROLL
        for (int j = 0; j < 4; j++) {
            const uint64_t codes = qt_grid_iq1[src[2 + 4 * group + j] | (high >> 3 * j & 7) << 8];
            const uint64_t flips = (~codes & QT_EACH_BYTE) << 1; // 0 and 2 change places
            qt_store64(out->codes + 32 * group + 8 * j, codes ^ (flips & mirror));
        }
    }
}

// A block is 32 low bytes of grid indices, 32 nibbles with 3 high index bits and a sign each, and
// four words of four 3-bit sub-scales. The top nibbles of those words together form the scale.
void qt_decode_IQ1_M(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = 0;
    for (int word = 0; word < 4; word++) {
        const unsigned subs = qt_load16(src + 48 + 2 * word);
        const uint32_t high = qt_load32(src + 32 + 4 * word);
        out->scale[index] |= subs >> 12 << 4 * word;
        QT_UNROLL
        for (int j = 0; j < 4; j++)
            out->sub[4 * word + j] = (int8_t)(2 * (subs >> 3 * j & 7) + 1);
        QT_UNROLL
        for (int j = 0; j < 8; j++) {
            const uint64_t codes = qt_grid_iq1[src[8 * word + j] | (high >> 4 * j & 7) << 8];
            const uint64_t sign = (high >> (4 * j + 3) & 1) * (4 * QT_EACH_BYTE);
            qt_store64(out->codes + 64 * word + 8 * j, codes | sign);
        }
    }
}
