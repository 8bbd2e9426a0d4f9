#include "kernels/block.h"

#include "kernels/formats/decoders.h"

#define DECODER(format, ...) qt_decode_##format,
static qt_decoder *const decoders[QT_QUANTIZED_COUNT] = {QT_FORMATS(DECODER)};

void qt_decode(enum qt_format_id format, const void *blocks, int weights, struct qt_block *out) {
    const int block = qt_formats[format].block, bytes = qt_formats[format].block_bytes;
    for (int index = 0; index * block < weights; index++)
        decoders[format]((const uint8_t *)blocks + index * bytes, index, out);
}

float qt_half_to_float(uint16_t bits) {
    const uint32_t exponent = bits >> 10 & 31, fraction = bits & 1023;
    const uint32_t biased = exponent == 31 ? 255 : exponent + 112;
    const float size =
        exponent ? qt_float_from_bits(biased << 23 | fraction << 13) : (float)fraction * 0x1p-24f;
    return bits >> 15 ? -size : size;
}

float qt_scale_to_float(const struct qt_format *f, uint16_t bits) {
    if (f->scale_type == QT_SCALE_E8M0)
        return qt_float_from_bits(bits < 2 ? 0x200000u << bits : (bits - 1u) << 23);
    return f->unit * qt_half_to_float(f->scale_type == QT_SCALE_E4M3 ? bits << 7 : bits);
}

float qt_block_scale(const struct qt_format *f, const struct qt_block *block, int i) {
    const float scale = qt_scale_to_float(f, block->scale[i / f->span]);
    const int sub = f->group ? block->sub[i / f->group] : 1;
    return scale * (float)sub;
}

float qt_block_min(const struct qt_format *f, const struct qt_block *block, int i) {
    if (!f->has_min)
        return 0;
    const float min = qt_half_to_float(block->min[i / f->span]);
    const int sub = f->group ? block->sub_min[i / f->group] : 1;
    return min * (float)sub;
}

// The bias is 7. There is no infinity, and one NaN of each sign.
static float e4m3_to_float(uint8_t bits) {
    const int exponent = bits >> 3 & 15, fraction = bits & 7;
    const float size = (bits & 0x7f) == 0x7f ? __builtin_nanf("")
                       : exponent            ? (float)((8 + fraction) << exponent) * 0x1p-10f
                                             : (float)fraction * 0x1p-9f;
    return bits >> 7 ? -size : size;
}

static float float_at(enum qt_format_id format, const uint8_t *at) {
    return format == QT_F32    ? qt_float_from_bits(qt_load32(at))
           : format == QT_F16  ? qt_half_to_float(qt_load16(at))
           : format == QT_BF16 ? qt_float_from_bits((uint32_t)qt_load16(at) << 16)
                               : e4m3_to_float(*at);
}

void qt_dequantize(enum qt_format_id format, const void *blocks, int64_t k, float *out) {
    const struct qt_format *f = &qt_formats[format];
    if (f->is_float) {
        for (int64_t i = 0; i < k; i++)
            out[i] = float_at(format, (const uint8_t *)blocks + i * f->block_bytes);
        return;
    }
    for (int64_t start = 0; start < k; start += QT_SUPERBLOCK) {
        const int weights = (int)QT_MIN(k - start, QT_SUPERBLOCK);
        struct qt_block block;
        qt_decode(format, (const uint8_t *)blocks + qt_row_bytes(format, start), weights, &block);
        for (int group = 0; group < weights; group += 16) {
            const float scale = qt_block_scale(f, &block, group);
            const float min = qt_block_min(f, &block, group);
            for (int i = group; i < group + 16; i++)
                out[start + i] = scale * (float)qt_value(f, block.codes[i]) - min;
        }
    }
}
