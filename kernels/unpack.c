// The comments of the decoders in kernels/formats/ describe each format's block.
#include "kernels/unpack.h"

#include "kernels/bytes.h"

// One row's part of a record, as block 0 of a superblock.
static void read_record(const struct qt_format *f, const struct qt_record *r, const uint8_t *record,
                        int row, struct qt_block *out) {
    const uint8_t *lanes = record + 4 * row;
    out->scale[0] = r->scale_bytes == 2 ? qt_load16(record + 2 * row) : record[row];
    if (f->has_min)
        out->min[0] = qt_load16(record + r->mins + 2 * row);
    for (int group = 0; f->group && group < f->block / f->group; group += 4) {
        memcpy(out->sub + group, lanes + r->subs + group / 4 * QT_LINE, 4);
        if (f->has_min)
            memcpy(out->sub_min + group, lanes + r->sub_mins + group / 4 * QT_LINE, 4);
    }
    const int low = r->stored_bits == 8 ? 8 : 4, high = r->stored_bits - low;
    for (int i = 0; i < f->block; i += 4) {
        const uint8_t *unit = lanes + r->units + i / QT_UNIT * r->stored_bits * QT_LINE;
        const int quad = i % QT_UNIT / 4;
        uint32_t codes = qt_load32(unit + quad % low * QT_LINE) >> quad / low * low &
                         ((1u << low) - 1) * 0x01010101u;
        if (high)
            codes |= (qt_load32(unit + (low + quad % high) * QT_LINE) >> quad / high * high &
                      ((1u << high) - 1) * 0x01010101u)
                     << low;
        qt_store32(out->codes + i, codes);
    }
}

// Stores `width` bits of each of `count` codes, from bit `first` up, and returns the end. Each
// `run` bytes hold the next `run` codes in their lowest field, and so on upwards.
static uint8_t *put_fields(uint8_t *out, const uint8_t *codes, int count, int first, int width,
                           int run) {
    const int fields = 8 / width;
    for (int i = 0; i < count; i += fields * run, out += run) {
        memset(out, 0, (size_t)run);
        for (int field = 0; field < fields; field++)
            for (int j = 0; j < run; j++)
                out[j] |= (codes[i + field * run + j] >> first & ((1 << width) - 1))
                          << field * width;
    }
    return out;
}

static uint8_t *put_half(uint8_t *out, uint16_t bits) {
    memcpy(out, &bits, sizeof bits);
    return out + sizeof bits;
}

typedef void encoder(const struct qt_format *f, const struct qt_block *block, uint8_t *out);

static void encode_32(const struct qt_format *f, const struct qt_block *block, uint8_t *out) {
    if (f->scale_type == QT_SCALE_E8M0)
        *out++ = (uint8_t)block->scale[0];
    else
        out = put_half(out, block->scale[0]);
    if (f->has_min)
        out = put_half(out, block->min[0] ^ 0x8000);
    if (f->code_bits == 5)
        out = put_fields(out, block->codes, 32, 4, 1, 1);
    if (f->code_bits < 8)
        put_fields(out, block->codes, 32, 0, 4, 16);
    for (int i = 0; f->code_bits == 8 && i < 32; i++)
        out[i] = block->codes[i] ^ 0x80;
}

static void encode_iq4_xs(const struct qt_format *f, const struct qt_block *block, uint8_t *out) {
    uint8_t subs[8];
    for (int i = 0; i < 8; i++)
        subs[i] = (uint8_t)(block->sub[i] + f->max_sub);
    out = put_half(out, block->scale[0]);
    out = put_fields(out, subs, 8, 4, 2, 1);
    out = put_fields(out, subs, 8, 0, 4, 1);
    put_fields(out, block->codes, 256, 0, 4, 16);
}

static void encode_q4_q5_k(const struct qt_format *f, const struct qt_block *block, uint8_t *out) {
    const uint8_t *subs = (const uint8_t *)block->sub, *mins = block->sub_min;
    out = put_half(put_half(out, block->scale[0]), block->min[0]);
    for (int i = 0; i < 4; i++) {
        out[i] = (uint8_t)(subs[i] | subs[i + 4] >> 4 << 6);
        out[i + 4] = (uint8_t)(mins[i] | mins[i + 4] >> 4 << 6);
        out[i + 8] = (uint8_t)((subs[i + 4] & 15) | mins[i + 4] << 4);
    }
    out += 12;
    if (f->code_bits == 5)
        out = put_fields(out, block->codes, 256, 4, 1, 32);
    put_fields(out, block->codes, 256, 0, 4, 32);
}

static void encode_q6_k(const struct qt_format *f, const struct qt_block *block, uint8_t *out) {
    out = put_fields(out, block->codes, f->block, 0, 4, 64);
    out = put_fields(out, block->codes, f->block, 4, 2, 32);
    memcpy(out, block->sub, sizeof block->sub);
    put_half(out + sizeof block->sub, block->scale[0]);
}

static encoder *const encoders[QT_FORMAT_COUNT] = {
    [QT_Q4_0] = encode_32,      [QT_Q4_1] = encode_32,       [QT_Q5_0] = encode_32,
    [QT_Q5_1] = encode_32,      [QT_Q8_0] = encode_32,       [QT_IQ4_NL] = encode_32,
    [QT_MXFP4] = encode_32,     [QT_IQ4_XS] = encode_iq4_xs, [QT_Q4_K] = encode_q4_q5_k,
    [QT_Q5_K] = encode_q4_q5_k, [QT_Q6_K] = encode_q6_k,
};

bool qt_can_unpack(enum qt_format_id format) {
    return encoders[format] != NULL;
}

void qt_unpack_row(enum qt_format_id format, const void *pack, int64_t k, int64_t row,
                   int64_t first, int64_t count, void *blocks) {
    const struct qt_format *f = &qt_formats[format];
    const struct qt_record r = qt_record_of(f, QT_PACKED);
    const uint8_t *record =
        (const uint8_t *)pack + qt_tile_bytes(f, QT_PACKED, row / QT_TILE_ROWS * k + first);
    struct qt_block block = {0};
    for (int64_t i = 0; i < count / f->block; i++) {
        read_record(f, &r, record + i * r.bytes, (int)(row % QT_TILE_ROWS), &block);
        encoders[format](f, &block, (uint8_t *)blocks + i * f->block_bytes);
    }
}

void qt_unpack(enum qt_format_id format, const void *pack, int64_t m, int64_t k, void *blocks) {
    for (int64_t row = 0; row < m; row++)
        qt_unpack_row(format, pack, k, row, 0, k,
                      (uint8_t *)blocks + row * qt_row_bytes(format, k));
}
