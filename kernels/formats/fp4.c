// MXFP4 and NVFP4: E2M1 nibbles, whose doubled values are integers, under one-byte scales.
#include "kernels/formats/decoders.h"

void qt_decode_MXFP4(const uint8_t *src, int index, struct qt_block *out) {
    out->scale[index] = src[0];
    qt_split_nibbles(src + 1, out->codes + 32 * index);
}

// A block is four scales, and then 8 bytes for each scale. Their low nibbles are its first 8 codes,
// and their high nibbles the other 8.
void qt_decode_NVFP4(const uint8_t *src, int index, struct qt_block *out) {
    for (int span = 0; span < 4; span++) {
        uint8_t *codes = out->codes + 64 * index + 16 * span;
        uint64_t nibbles;
        memcpy(&nibbles, src + 4 + 8 * span, sizeof nibbles);
        qt_store64(codes, nibbles & 15 * QT_EACH_BYTE);
        qt_store64(codes + 8, nibbles >> 4 & 15 * QT_EACH_BYTE);
        // ggml reads the NaN pattern as 0 and ignores the top bit.
        out->scale[4 * index + span] = src[span] == 0x7f ? 0 : src[span] & 0x7f;
    }
}
