// Packed tiles to panels of signed weights and float factors.
#include "kernels/arm/records.h"

// What is needed to unpack one superblock.
struct superblock {
    const struct qt_format *format;
    struct qt_record record;
    struct qt_arm_scheme scheme;
    struct qt_panel_layout layout;
    int8x16_t table; // values by code
    const uint8_t *records;
    int count; // of records
    int8_t *panel;
};

static bool folds(const struct superblock *s) {
    return s->scheme.group == QT_SUPERBLOCK && s->format->group;
}

// Stores 8 consecutive weights of a quarter's four rows. `octet` is where those 8 weights of all 16
// rows go in the panel.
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

// Returns the sub-scales that are multiplied into the weights. Q3_K's are negated, because its
// products run from -124 to 128 and only their negatives fit a signed byte. Q2_K's are masked,
// because they share their bytes with the sub-mins.
QT_INLINE int8x16_t folded_subs(enum qt_order order, struct qt_coding coding, const uint8_t *at) {
    const int8x16_t subs = vreinterpretq_s8_u8(qt_spread(order, at));
    return coding.bits == 3 ? -subs : subs & 15;
}

QT_INLINE void unpack_weights(enum qt_order order, struct qt_coding coding, bool fold,
                              const struct superblock *superblock) {
    const struct superblock s = *superblock; // a copy, which the stores cannot alias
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
                    if (coding.bits == 1) // the number is 0 or -1, and the value is -2 * number - 1
                        quads[q] = ~(quads[q] + quads[q]);
                    else if (!coding.table && coding.bits != 8)
                        quads[q] += shift;
                    if (fold)
                        quads[q] *= folded_subs(order, coding,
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
QT_INLINE void unpack_codes(enum qt_order order, const struct superblock *s) {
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
QT_INLINE void store_words(enum qt_order order, int8_t *line, int quarter, int32x4_t words) {
    if (order == QT_OCTETS) {
        const int64x2_t pairs = vreinterpretq_s64_s32(words);
        vst1q_s8(line + 32 * quarter, vreinterpretq_s8_s64(vzip1q_s64(pairs, pairs)));
        vst1q_s8(line + 32 * quarter + 16, vreinterpretq_s8_s64(vzip2q_s64(pairs, pairs)));
    } else {
        vst1q_s8(line + 16 * quarter, vreinterpretq_s8_s32(words));
    }
}

// A float for each of the 16 rows.
struct factors {
    float32x4_t quarters[4];
};

QT_INLINE void store_factors(enum qt_order order, int8_t *line, struct factors x, float times) {
    QT_UNROLL
    for (int q = 0; q < 4; q++)
        store_words(order, line, q, vreinterpretq_s32_f32(x.quarters[q] * times));
}

// Stores a line of factors, and then a line of the factors times -QT_BIAS. That product is exact,
// because a factor has at most 18 significant bits.
QT_INLINE void store_with_bias(enum qt_order order, int8_t *line, struct factors x, float sign) {
    store_factors(order, line, x, sign);
    store_factors(order, line + QT_TILE_ROWS * qt_step(order), x, sign * -QT_BIAS);
}

QT_INLINE struct factors load_scales(const struct qt_format *f, const uint8_t *at, int bytes_each) {
    const uint8_t *lower = at + 8 * bytes_each;
    return (struct factors){{qt_scales(f, at, false), qt_scales(f, at, true),
                             qt_scales(f, lower, false), qt_scales(f, lower, true)}};
}

QT_INLINE struct factors load_mins(const uint8_t *at) {
    return (struct factors){
        {qt_mins(at, false), qt_mins(at, true), qt_mins(at + 16, false), qt_mins(at + 16, true)}};
}

QT_INLINE struct factors times_subs(const struct qt_format *f, struct factors x, const uint8_t *at,
                                    bool of_mins) {
    QT_UNROLL
    for (int q = 0; q < 4; q++) {
        const uint8x16_t mins = qt_sub_mins(f, vld1q_u8(at + 16 * q));
        x.quarters[q] *=
            vcvtq_f32_s32(of_mins ? vreinterpretq_s32_u8(mins) & 255 : qt_subs(f, at + 16 * q));
    }
    return x;
}

QT_INLINE void unpack_standard_factors(enum qt_order order, const struct superblock *superblock) {
    const struct superblock s = *superblock;
    const struct qt_format f = *s.format;
    const int spans = f.block / f.span, groups = f.span / s.scheme.group;
    int8_t *line = s.panel + s.layout.factors;
    for (int r = 0; r < s.count; r++) {
        const uint8_t *record = s.records + r * s.record.bytes;
        for (int span = 0; span < spans; span++) {
            const struct factors scales = load_scales(
                &f, record + span * QT_TILE_ROWS * s.record.scale_bytes, s.record.scale_bytes);
            for (int g = 0; g < groups; g++, line += s.layout.group_bytes) {
                const uint8_t *group = record + qt_group_byte(g);
                store_with_bias(
                    order, line,
                    f.group ? times_subs(&f, scales, group + s.record.subs, false) : scales, 1);
                if (!f.has_min)
                    continue;
                const struct factors mins = load_mins(record + s.record.mins);
                store_factors(
                    order, line + 2 * s.layout.line,
                    f.group ? times_subs(&f, mins, group + s.record.sub_mins, true) : mins, -1);
            }
        }
    }
}

QT_INLINE void unpack_sub_mins(enum qt_order order, const struct superblock *s) {
    const int bytes = QT_SUPERBLOCK / s->format->group * QT_TILE_ROWS;
    for (int at = 0; at < bytes; at += 2 * QT_LINE) {
        for (int quarter = 0; quarter < 4; quarter++) {
            const uint8_t *own = s->records + s->record.sub_mins + at + 16 * quarter;
            const uint8x16_t first = qt_sub_mins(s->format, vld1q_u8(own));
            const uint8x16_t second = qt_sub_mins(s->format, vld1q_u8(own + QT_LINE));
            store_quads(order, s->panel + s->layout.sub_mins + at, quarter,
                        vreinterpretq_s8_u8(qt_reorder(order, first)),
                        vreinterpretq_s8_u8(qt_reorder(order, second)));
        }
    }
}

QT_INLINE void unpack_deep_factors(enum qt_order order, const struct superblock *superblock) {
    const struct superblock s = *superblock;
    const struct qt_format f = *s.format;
    int8_t *line = s.panel + s.layout.factors;
    store_with_bias(order, line, load_scales(&f, s.records, 2), folds(&s) && f.signed_sub ? -1 : 1);
    if (f.has_min) {
        store_with_bias(order, line + 2 * s.layout.line, load_mins(s.records + s.record.mins), -1);
        unpack_sub_mins(order, &s);
    }
    if (s.scheme.group == QT_SUPERBLOCK)
        return;
    int32x4_t next[4] = {0};
    for (int g = QT_SUPERBLOCK / f.group - 1; g >= 0; g--) {
        QT_UNROLL
        for (int q = 0; q < 4; q++) {
            const int32x4_t subs =
                qt_subs(&f, s.records + s.record.subs + qt_group_byte(g) + 16 * q);
            store_words(order, s.panel + s.layout.differences + g * s.layout.line, q,
                        subs - next[q]);
            next[q] = subs;
        }
    }
}

QT_INLINE void unpack_superblock(enum qt_order order, const struct superblock *s) {
    unpack_codes(order, s);
    if (s->scheme.deep)
        unpack_deep_factors(order, s);
    else
        unpack_standard_factors(order, s);
}

static int8x16_t values_by_code(const struct qt_format *f) {
    const uint8x16_t codes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    const uint8x16_t stored = codes & (uint8_t)((1 << f->code_bits) - 1);
    return f->step ? vreinterpretq_s8_u8(stored * (uint8_t)f->step - (uint8_t)f->offset)
                   : vld1q_s8(f->values);
}

void qt_unpack_panel(enum qt_order order, bool deep, const struct qt_job *job) {
    const struct qt_format *f = job->format;
    struct superblock s = {.format = f,
                           .record = qt_record_of(f, QT_PACKED),
                           .scheme = qt_schemes[qt_arm_scheme_of(f, deep)],
                           .table = values_by_code(f),
                           .records = job->tiles[0],
                           .panel = job->panel};
    s.layout = qt_panel_layout_of(order, s.scheme);
    for (int left = job->depth; left > 0; left -= QT_SUPERBLOCK) {
        s.count = QT_MIN(left, QT_SUPERBLOCK) / f->block;
        if (order == QT_PAIRS)
            unpack_superblock(QT_PAIRS, &s);
        else if (order == QT_QUADS)
            unpack_superblock(QT_QUADS, &s);
        else
            unpack_superblock(QT_OCTETS, &s);
        s.records += s.count * s.record.bytes;
        s.panel += s.layout.bytes;
    }
}
