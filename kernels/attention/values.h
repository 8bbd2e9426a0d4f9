// Reads the values of a cache as floats, exactly as ggml's dequantizers give them.
//
// A quantized block is a half for the scale, in the _1 types another that is added, in the Q5 types
// a word of fifth bits, and the codes. Byte i of 4-bit codes holds value i, and above it i + 16.
#pragma once

#include "kernels/attention/panels.h"

QT_INLINE const struct qt_format *block_format(enum qt_cache_type type) {
    return &qt_formats[qt_cache_formats[type].weight_format];
}

QT_INLINE size_t fifth_bits_offset(enum qt_cache_type type) {
    return qt_cache_has_min(type) ? 4 : 2;
}

QT_INLINE size_t codes_offset(enum qt_cache_type type) {
    return fifth_bits_offset(type) + (block_format(type)->code_bits == 5 ? 4 : 0);
}

// The integers of values `index` and on of a block.
QT_INLINE vint load_integers(enum qt_cache_type type, const uint8_t *block, unsigned index) {
    const struct qt_format *f = block_format(type);
    if (f->code_bits == 8)
        return load_bytes(block + codes_offset(type) + index);
    vint codes = load_bytes(block + codes_offset(type) + index % 16) >> (int)(index / 16 * 4) & 15;
    if (f->code_bits == 5) {
        const vuint bits = (vuint)splat_int((int32_t)qt_load32(block + fifth_bits_offset(type)));
        codes |= (vint)(bits >> (vuint)(lane_numbers() + (int)index) << 4) & 16;
    }
    if (f->step)
        return codes - f->offset;
    return (vint)((vuint)look_up(f->values, (vbyte)codes) << 24) >> 24;
}

// Vector i of the `count` that start at `index`, which is a multiple of their length, as integers.
QT_INLINE vfloat load_unscaled(enum qt_cache_type type, const uint8_t *head, unsigned index,
                               int count, int i) {
    const uint8_t *block = head + qt_cache_bytes(type, index) + qt_cache_bytes(type, i * LANES);
    const unsigned within = count * LANES < QT_CACHE_BLOCK ? index % QT_CACHE_BLOCK : 0;
    return to_float(load_integers(type, block, within + i * LANES % QT_CACHE_BLOCK));
}

// The same as values, for a head of any type.
QT_INLINE vfloat load_values(enum qt_cache_type type, const uint8_t *head, unsigned index,
                             int count, int i) {
    const uint8_t *at = head + qt_cache_bytes(type, index) + qt_cache_bytes(type, i * LANES);
    if (type == QT_CACHE_F16)
        return load_halves(at);
    if (type == QT_CACHE_BF16)
        return (vfloat)load_shorts(at);
    if (type == QT_CACHE_F32)
        return load(at);
    const vfloat integers = load_unscaled(type, head, index, count, i);
    return qt_cache_has_min(type) ? add_product(splat_half(at + 2), integers, splat_half(at))
                                  : integers * splat_half(at);
}

// One vector of values, of which those past the head's end are zeros.
QT_INLINE vfloat load_last_values(enum qt_cache_type type, const uint8_t *head, int index,
                                  int size) {
#if LANES > 8
    if (!qt_is_quantized(type) && is_short(index, size)) {
        const vfloat bytes =
            load_eight(head + qt_cache_bytes(type, index), qt_cache_formats[type].block_bytes);
        return load_values(type, (const uint8_t *)&bytes, 0, 1, 0);
    }
#endif
    (void)size;
    return load_values(type, head, index, 1, 0);
}
