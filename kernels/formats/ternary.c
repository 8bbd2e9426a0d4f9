// TQ1_0 and TQ2_0. A block is 256 ternary codes, and then an fp16 scale.
#include "kernels/formats/decoders.h"

// Each byte, divided by 256, is a fraction whose base-3 digits are codes. Returns the leading
// digits, and leaves the remaining ones in `fraction`.
QT_INLINE qt_u8x16 next_digit(qt_u8x16 *fraction) {
    const qt_u8x16 digit = -(qt_u8x16)((*fraction > 85) + (*fraction > 170));
    *fraction += *fraction + *fraction;
    return digit;
}

// The codes are 32 bytes and then 16 bytes of five digits each, and 4 bytes of four digits.
void qt_decode_TQ1_0(const uint8_t *src, int index, struct qt_block *out) {
    qt_u8x16 first = qt_load128(src), second = qt_load128(src + 16), third = qt_load128(src + 32);
    qt_u8x16 last = (qt_u8x16)(qt_u32x4){qt_load32(src + 48)};
    for (int place = 0; place < 5; place++) {
        qt_store128(out->codes + 32 * place, next_digit(&first));
        qt_store128(out->codes + 32 * place + 16, next_digit(&second));
        qt_store128(out->codes + 160 + 16 * place, next_digit(&third));
    }
    for (int place = 0; place < 4; place++)
        qt_store32(out->codes + 240 + 4 * place, ((qt_u32x4)next_digit(&last))[0]);
    out->scale[index] = qt_load16(src + 52);
}

void qt_decode_TQ2_0(const uint8_t *src, int index, struct qt_block *out) {
    qt_split_crumbs(src, out->codes);
    out->scale[index] = qt_load16(src + 64);
}
