// IQ4_NL and IQ4_XS: nibbles that index a table of 16 values.
#include "kernels/formats/decoders.h"

void qt_decode_IQ4_NL(const uint8_t *src, int index, struct qt_block *out) {
    qt_decode_Q4_0(src, index, out); // only the values differ
}

// A block is the scale, the top 2 bits of 8 sub-scales, their low 4 bits, and the codes.
void qt_decode_IQ4_XS(const uint8_t *src, int index, struct qt_block *out) {
    const uint32_t high = qt_load16(src + 2), low = qt_load32(src + 4);
    out->scale[index] = qt_load16(src);
    QT_UNROLL
    for (int group = 0; group < 8; group++) {
        const int sub = (int)((low >> 4 * group & 15) | (high >> 2 * group & 3) << 4);
        out->sub[group] = (int8_t)(sub - 32);
        qt_split_nibbles(src + 8 + 16 * group, out->codes + 32 * group);
    }
}
