// Packed tiles to panels of signed weights and float factors.
#include "kernels/arm/records.h"

// One strip's work.
struct strip {
    const struct qt_format *format;
    struct qt_record record;
    struct qt_scheme scheme;
    struct qt_panel_layout layout;
    enum qt_order order;
    int8x16_t table; // values by code
    const uint8_t *records;
    int count; // of records
    int8_t *panel;
};

static bool folds(const struct strip *s) {
    return s->scheme.group == QT_STRIP && s->format->group;
}

// Stores two quads of a quarter that follow each other; `octet` is where all rows' go.
QT_INLINE void store_quads(enum qt_order order, int8_t *octet, int quarter, int8x16_t first,
                           int8x16_t second) {
    if (order == QT_OCTETS) {
        const int32x4_t a = vreinterpretq_s32_s8(first), b = vreinterpretq_s32_s8(second);
        vst1q_s8(octet + 32 * quarter, vreinterpretq_s8_s32(vzip1q_s32(a, b)));
        vst1q_s8(octet + 32 * quarter + 16, vreinterpretq_s8_s32(vzip2q_s32(a, b)));
    } else {
        vst1q_s8(octet + 16 * quarter, first);
        vst1q_s8(octet + 16 * quarter + QT_LINE, second);
    }
}

// Q3_K's products run from -124 to 128, so signed sub-scales are folded in negated.
QT_INLINE int8x16_t folded_subs(enum qt_order order, const struct strip *s, const uint8_t *at) {
    const int8x16_t subs = vreinterpretq_s8_u8(qt_spread(order, at));
    return s->format->signed_sub ? -subs : subs & 15;
}

QT_INLINE void unpack_weights(enum qt_order order, struct qt_coding coding, bool fold,
                              const struct strip *strip) {
    const struct strip s = *strip; // a copy, which the stores cannot alias
    const int8x16_t shift = vdupq_n_s8((int8_t)qt_shift(s.format));
    const int units = s.format->block / QT_UNIT;
    int8_t *out = s.panel;
    for (int r = 0; r < s.count; r++) {
        const uint8_t *record = s.records + r * s.record.bytes, *lines = record + s.record.units;
        for (int u = 0; u < units; u++) {
            for (int quarter = 0; quarter < 4; quarter++) {
                const uint8_t *own = record + 16 * quarter;
                const struct qt_unit unit =
                    qt_load_unit(coding, order, lines + 16 * quarter, own + s.record.signs, u);
                int8x16_t quads[8];
                QT_UNROLL
                for (int q = 0; q < 8; q++) {
                    quads[q] = qt_quad(coding, &unit, q, s.table);
                    if (coding.bits == 1) // -2 * number - 1
                        quads[q] = ~(quads[q] + quads[q]);
                    else if (!coding.table && coding.bits != 8)
                        quads[q] += shift;
                    if (fold)
                        quads[q] *= folded_subs(order, &s,
                                                own + s.record.subs + qt_group_byte(2 * u) + q / 4);
                }
                QT_UNROLL
                for (int q = 0; q < 8; q += 2)
                    store_quads(order, out + q * QT_LINE, quarter, quads[q], quads[q + 1]);
            }
            lines += coding.bits * QT_LINE;
            out += QT_TILE_ROWS * QT_UNIT;
        }
    }
}

// With the values in a table, one instance serves all the formats of a width.
QT_INLINE void unpack_in_order(enum qt_order order, const struct strip *s) {
    const struct qt_coding coding = qt_coding_of(s->format);
    if (coding.octet_signs)
        unpack_weights(order, (struct qt_coding){2, false, true}, false, s);
    else if (folds(s) && coding.bits == 2)
        unpack_weights(order, (struct qt_coding){2, true, false}, true, s);
    else if (folds(s))
        unpack_weights(order, (struct qt_coding){3, true, false}, true, s);
    else if (coding.bits == 1)
        unpack_weights(order, (struct qt_coding){1, false, false}, false, s);
    else if (coding.bits == 2)
        unpack_weights(order, (struct qt_coding){2, true, false}, false, s);
    else if (coding.bits == 3)
        unpack_weights(order, (struct qt_coding){3, true, false}, false, s);
    else if (coding.bits == 4)
        unpack_weights(order, (struct qt_coding){4, true, false}, false, s);
    else if (coding.bits == 5)
        unpack_weights(order, (struct qt_coding){5, false, false}, false, s);
    else if (coding.bits == 6)
        unpack_weights(order, (struct qt_coding){6, false, false}, false, s);
    else
        unpack_weights(order, (struct qt_coding){8, false, false}, false, s);
}

// Writes a quarter's words into a line. An SMMLA accumulator holds each of its two rows twice.
QT_INLINE void store_words(const struct strip *s, int line, int quarter, int32x4_t words) {
    int32_t *out = (int32_t *)(s->panel + line);
    if (s->order == QT_OCTETS) {
        vst1q_s32(out + 8 * quarter, vcombine_s32(vget_low_s32(words), vget_low_s32(words)));
        vst1q_s32(out + 8 * quarter + 4, vcombine_s32(vget_high_s32(words), vget_high_s32(words)));
    } else {
        vst1q_s32(out + 4 * quarter, words);
    }
}

// A factor, and in the next line its product with the bias: exact, as it has at most 18 bits.
QT_INLINE void store_factor(const struct strip *s, int line, int quarter, float32x4_t factor) {
    store_words(s, line, quarter, vreinterpretq_s32_f32(factor));
    store_words(s, line + s->layout.line, quarter, vreinterpretq_s32_f32(factor * -QT_BIAS));
}

static void unpack_standard_factors(const struct strip *strip, int quarter) {
    const struct strip s = *strip;
    const struct qt_format f = *s.format;
    const int spans = f.block / f.span, groups = f.span / s.scheme.group;
    int line = s.layout.factors;
    for (int r = 0; r < s.count; r++) {
        const uint8_t *record = s.records + r * s.record.bytes, *own = record + 16 * quarter;
        for (int span = 0; span < spans; span++) {
            const int row = span * QT_TILE_ROWS + 4 * quarter;
            const float32x4_t scale = qt_scales(&f, record + row * s.record.scale_bytes, false);
            const float32x4_t min =
                f.has_min ? -qt_mins(record + s.record.mins + 8 * quarter, false) : scale;
            for (int g = 0; g < groups; g++, line += s.layout.group_bytes) {
                float32x4_t group_scale = scale, group_min = min;
                if (f.group)
                    group_scale *= vcvtq_f32_s32(qt_subs(&f, own + s.record.subs + qt_group_byte(g)));
                store_factor(&s, line, quarter, group_scale);
                if (!f.has_min)
                    continue;
                if (f.group) {
                    const uint8x16_t bytes = vld1q_u8(own + s.record.sub_mins + qt_group_byte(g));
                    group_min *= vcvtq_f32_u32(vreinterpretq_u32_u8(qt_sub_mins(&f, bytes)) & 255);
                }
                store_words(&s, line + 2 * s.layout.line, quarter, vreinterpretq_s32_f32(group_min));
            }
        }
    }
}

static void unpack_deep_factors(const struct strip *strip, int quarter) {
    const struct strip s = *strip;
    const struct qt_format f = *s.format;
    const uint8_t *own = s.records + 16 * quarter;
    const float32x4_t scale = qt_scales(&f, s.records + 8 * quarter, false);
    store_factor(&s, s.layout.factors, quarter, folds(&s) && f.signed_sub ? -scale : scale);
    if (f.has_min) {
        store_factor(&s, s.layout.factors + 2 * s.layout.line, quarter,
                     -qt_mins(s.records + s.record.mins + 8 * quarter, false));
        for (int at = 0; at < QT_STRIP / f.group * QT_TILE_ROWS; at += 2 * QT_LINE) {
            int8x16_t quads[2];
            for (int q = 0; q < 2; q++) {
                const uint8x16_t bytes = vld1q_u8(own + s.record.sub_mins + at + q * QT_LINE);
                quads[q] = vreinterpretq_s8_u8(qt_reorder(s.order, qt_sub_mins(&f, bytes)));
            }
            store_quads(s.order, s.panel + s.layout.sub_mins + at, quarter, quads[0], quads[1]);
        }
    }
    if (s.scheme.group == QT_STRIP)
        return;
    int32x4_t next = vdupq_n_s32(0);
    for (int g = QT_STRIP / f.group - 1; g >= 0; g--) {
        const int32x4_t subs = qt_subs(&f, own + s.record.subs + qt_group_byte(g));
        store_words(&s, s.layout.differences + g * s.layout.line, quarter, subs - next);
        next = subs;
    }
}

static int8x16_t values_by_code(const struct qt_format *f) {
    const uint8x16_t codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uint8x16_t stored = codes & (uint8_t)((1 << f->code_bits) - 1);
    return f->step ? vreinterpretq_s8_u8(stored * (uint8_t)f->step - (uint8_t)f->offset)
                   : vld1q_s8(f->values);
}

void qt_unpack_panel(enum qt_order order, bool deep, const struct qt_job *job) {
    const struct qt_format *f = job->format;
    struct strip s = {.format = f,
                      .record = qt_record_of(f, QT_PACKED),
                      .scheme = qt_schemes[qt_scheme_of(f, deep)],
                      .order = order,
                      .table = values_by_code(f),
                      .records = job->tiles[0],
                      .panel = job->panel};
    s.layout = qt_panel_layout_of(order, s.scheme);
    for (int left = job->depth; left > 0; left -= QT_STRIP) {
        s.count = QT_MIN(left, QT_STRIP) / f->block;
        if (order == QT_PAIRS)
            unpack_in_order(QT_PAIRS, &s);
        else if (order == QT_QUADS)
            unpack_in_order(QT_QUADS, &s);
        else
            unpack_in_order(QT_OCTETS, &s);
        for (int quarter = 0; quarter < 4; quarter++)
            (deep ? unpack_deep_factors : unpack_standard_factors)(&s, quarter);
        s.records += s.count * s.record.bytes;
        s.panel += s.layout.bytes;
    }
}
