// The canonical block, which every quantized format decodes to without loss.
#pragma once

#include "kernels/format.h"

// A superblock is any run of this many weights of a row, or activations of a column, whatever the
// format's own block size. Decoding, quantizing and unpacking go a superblock at a time. The last
// one of a row may be shorter, but consists of whole blocks.
enum { QT_SUPERBLOCK = 256 };

// One superblock of one row. Only the fields and entries that the format has are set.
struct qt_block {
    _Alignas(16) uint8_t codes[QT_SUPERBLOCK];
    int8_t sub[16];      // per group
    uint8_t sub_min[16]; // per group
    uint16_t scale[16];  // per span, in the format's scale type
    uint16_t min[8];     // per span, as halves
};

// Decodes `weights` weights, at most a superblock, from the file's blocks at any alignment.
void qt_decode(enum qt_format_id format, const void *blocks, int weights, struct qt_block *out);

float qt_half_to_float(uint16_t bits);

// A stored scale as a float, the format's unit included. Exact.
float qt_scale_to_float(const struct qt_format *f, uint16_t bits);

// Weight i is scale * value - min. These give that scale and that min exactly, with the sub-scales
// multiplied in.
float qt_block_scale(const struct qt_format *f, const struct qt_block *block, int i);
float qt_block_min(const struct qt_format *f, const struct qt_block *block, int i);

// A row of k weights of any format as floats.
void qt_dequantize(enum qt_format_id format, const void *blocks, int64_t k, float *out);
