// Reads the records of a packed tile (kernels/layout.h) a quarter at a time. A quarter is four of
// the 16 rows, and so 16 bytes of each line.
#pragma once

#include <arm_neon.h>

#include "kernels/arm/operands.h"

// How a format stores its codes. A format with a table is read as its values. Any other is read as
// the numbers that are cheapest to extract, and then value = qt_gain * number + qt_shift.
struct qt_coding {
    int bits;
    bool table, octet_signs;
};

QT_INLINE struct qt_coding qt_coding_of(const struct qt_format *f) {
    return (struct qt_coding){f->code_bits - f->octet_signs, !f->step && !f->octet_signs,
                              f->octet_signs};
}

QT_INLINE int qt_gain(const struct qt_format *f) {
    return !f->step ? 1 : f->code_bits == 1 ? -f->step : f->step;
}

QT_INLINE int qt_shift(const struct qt_format *f) {
    if (!f->step)
        return f->octet_signs ? -f->offset : 0;
    return (f->code_bits == 5 ? 16 : f->code_bits == 8 ? 128 : 0) - f->offset;
}

// Puts a quarter's 4 rows by 4 weights in the given order. QT_OCTETS needs two such vectors, so for
// that order the caller does it.
QT_INLINE uint8x16_t qt_reorder(enum qt_order order, uint8x16_t quarter) {
    const uint8x16_t pairs = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return order == QT_PAIRS ? vqtbl1q_u8(quarter, pairs) : quarter;
}

// Fills each row's bytes with the first byte of its lane. The load may begin at any byte of a lane.
QT_INLINE uint8x16_t qt_spread(enum qt_order order, const uint8_t *at) {
    const uint8x16_t quads = {0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12};
    const uint8x16_t pairs = {0, 0, 4, 4, 8, 8, 12, 12, 0, 0, 4, 4, 8, 8, 12, 12};
    return vqtbl1q_u8(vld1q_u8(at), order == QT_PAIRS ? pairs : quads);
}

// The codes of 32 weights, for each of a quarter's four rows.
struct qt_unit {
    uint8x16_t lines[8];
    uint8x16_t signs; // bit j is the sign of weights 8j to 8j + 7
};

// `lines` points at the quarter in the first line of unit `index`, and `signs` at the quarter in
// the record's line of signs.
QT_INLINE struct qt_unit qt_load_unit(struct qt_coding coding, enum qt_order order,
                                      const uint8_t *lines, const uint8_t *signs, int index) {
    struct qt_unit unit;
    uint8x16_t *line = unit.lines;
    QT_UNROLL
    for (int i = 0; i < coding.bits; i++)
        line[i] = qt_reorder(order, vld1q_u8(lines + i * QT_LINE));
    if (coding.bits == 3) { // gather the fourth line from the spare bits
        const uint8x16_t two = vbslq_u8(vdupq_n_u8(0x11), line[0] >> 3, line[1] >> 2);
        line[3] = vbslq_u8(vdupq_n_u8(0x33), two, line[2] >> 1);
    }
    if (coding.bits == 5) { // inverted here, or GCC would do it for each of the eight quads
        line[4] = ~line[4];
        __asm__("" : "+w"(line[4]));
    }
    if (coding.bits == 6) { // line 4 + q % 4 holds the top bits of quad q
        line[6] = line[4] >> 2 & 0x33;
        line[7] = line[5] >> 2 & 0x33;
        line[4] &= 0x33;
        line[5] &= 0x33;
    }
    unit.signs = vdupq_n_u8(0);
    if (coding.octet_signs)
        unit.signs = vshlq_u8(qt_spread(order, signs + index / 2), vdupq_n_s8(index % 2 * -4));
    return unit;
}

QT_INLINE uint8x16_t qt_bit_set(uint8x16_t bytes, int bit) {
    return vtstq_u8(bytes, vdupq_n_u8(1 << bit));
}

// Returns bytes whose high nibbles come from `tops`, and whose low nibbles are the low or the high
// ones of `nibbles`.
QT_INLINE uint8x16_t qt_join(uint8x16_t tops, uint8x16_t nibbles, bool high) {
    return high ? vsriq_n_u8(tops, nibbles, 4) : vbslq_u8(vdupq_n_u8(15), nibbles, tops);
}

QT_INLINE uint8x16_t qt_quad_numbers(struct qt_coding coding, const struct qt_unit *unit, int q) {
    const uint8x16_t *line = unit->lines;
    if (coding.octet_signs) { // value + 9 = 8 * code + 2 where the sign is clear
        const int at = q / 2 * 2;
        const uint8x16_t moved = at < 3 ? line[q % 2] << (3 - at) : line[q % 2] >> (at - 3);
        return vbslq_u8(vdupq_n_u8(0x18), moved, ~qt_bit_set(unit->signs, q / 2) & 2);
    }
    switch (coding.bits) {
    case 1:
        return qt_bit_set(line[0], q);
    case 2:
        return line[q % 2] >> (q / 2 * 2) & 3;
    case 3: // a 3-bit table repeats after 8 entries, so the spare bit needs no mask
        return line[q % 4] >> (q / 4 * 4) & (uint8_t)(coding.table ? 15 : 7);
    case 4:
        return line[q % 4] >> (q / 4 * 4) & 15;
    case 5:
        return qt_join(qt_bit_set(line[4], q), line[q % 4], q >= 4);
    case 6:
        return qt_join(q >= 4 ? line[4 + q % 4] : line[4 + q] << 4, line[q % 4], q >= 4);
    default:
        return line[q] ^ 128;
    }
}

// Returns weights 4q to 4q + 3 of each row of a unit.
QT_INLINE int8x16_t qt_quad(struct qt_coding coding, const struct qt_unit *unit, int q,
                            int8x16_t table) {
    const uint8x16_t numbers = qt_quad_numbers(coding, unit, q);
    return coding.table ? vqtbl1q_s8(table, numbers) : vreinterpretq_s8_u8(numbers);
}

// Where a group's byte of the first row lies, from the start of `subs` or `sub_mins`.
QT_INLINE int qt_group_byte(int group) {
    return (group & ~3) * (QT_LINE / 4) + (group & 3);
}

// Returns one group's sub-scale for each row of a quarter. The load is shifted so that one
// instruction isolates them. The up to 3 extra bytes that it reads lie inside the record.
QT_INLINE int32x4_t qt_subs(const struct qt_format *f, const uint8_t *at) {
    if (f->signed_sub)
        return vreinterpretq_s32_u8(vld1q_u8(at - 3)) >> 24;
    return vreinterpretq_s32_u8(vld1q_u8(at)) & (qt_record_of(f, QT_PACKED).nibble_subs ? 15 : 255);
}

// Extracts the sub-mins from their line, which in Q2_K they share with the sub-scales.
QT_INLINE uint8x16_t qt_sub_mins(const struct qt_format *f, uint8x16_t bytes) {
    return qt_record_of(f, QT_PACKED).nibble_subs ? bytes >> 4 : bytes;
}

QT_INLINE float32x4_t qt_widen_halves(uint16x8_t halves, bool high) {
    const float16x8_t as_halves = vreinterpretq_f16_u16(halves);
    return high ? vcvt_high_f32_f16(as_halves) : vcvt_f32_f16(vget_low_f16(as_halves));
}

// Returns the low or high four of the eight scales at `at`, as qt_scale_to_float would. All eight
// are converted, so that two quarters can share that work. A load may pass the eighth scale, but
// never the record's end.
QT_INLINE float32x4_t qt_scales(const struct qt_format *f, const uint8_t *at, bool high) {
    if (f->scale_type == QT_SCALE_E8M0) { // the top halves of floats; the first two are subnormal
        const uint16x8_t e = vmovl_u8(vld1_u8(at)), one = vdupq_n_u16(1);
        const uint16x8_t tops = vmaxq_u16(vqsubq_u16(e, one) << 7, (vminq_u16(e, one) + one) << 5);
        const uint16x8_t zero = vdupq_n_u16(0);
        return vreinterpretq_f32_u16(high ? vzip2q_u16(zero, tops) : vzip1q_u16(zero, tops));
    }
    const uint16x8_t halves = f->scale_type == QT_SCALE_E4M3 ? vshll_n_u8(vld1_u8(at), 7)
                                                             : vreinterpretq_u16_u8(vld1q_u8(at));
    return qt_widen_halves(halves, high) * f->unit;
}

QT_INLINE float32x4_t qt_mins(const uint8_t *at, bool high) {
    return qt_widen_halves(vreinterpretq_u16_u8(vld1q_u8(at)), high);
}
