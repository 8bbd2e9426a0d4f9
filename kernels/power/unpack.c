// Expands a tile into a panel (panel.h).
#include "kernels/power/panel.h"
#include "kernels/power/weights.h"

// Q3_K's value * sub-scale runs from -124 to 128.
enum { FOLDED_BIAS = 127 };

QT_INLINE int bias_of(const struct qt_format *f, const struct qt_power_scheme *s, bool deep) {
    if (s->flipped || !qt_is_biased(s))
        return 0;
    return deep ? FOLDED_BIAS : f->offset;
}

// Writes four rows' part of the step lines for `quads` quads, from the record's quad `first` on.
// Returns the sum of each row's bytes, which the flipped schemes need.
QT_INLINE i32x4 write_steps(const struct qt_format *f, enum qt_layout layout, bool deep,
                            const struct qt_code_tables *decoder, const uint8_t *record, int unit,
                            int first, int quads, int quarter, u8x16 *out) {
    const struct qt_power_scheme *s = qt_power_scheme_of(f, deep);
    const struct qt_record r = qt_record_of(f, layout);
    const int group = (unit * QT_UNIT + first * 4) / qt_group_of(f);
    const i8x16 sub = deep ? qt_sub_bytes(f, &r, record, group, quarter) : (i8x16){0};
    i32x4 sum = {0};
    QT_UNROLL
    for (int i = 0; i < quads; i++) {
        const u8x16 quad = qt_quad(f, layout, decoder, record, unit, first + i, quarter);
        if (s->wide) {
            out[2 * i * QT_QUARTERS] = (u8x16)vec_mule((i8x16)quad, sub);
            out[(2 * i + 1) * QT_QUARTERS] = (u8x16)vec_mulo((i8x16)quad, sub);
        } else {
            out[i * QT_QUARTERS] = deep ? quad * (u8x16)sub + qt_bytes(bias_of(f, s, deep)) : quad;
        }
        if (s->flipped)
            sum = vec_msum((i8x16)quad, qt_bytes(1), sum);
    }
    return sum;
}

// Writes four rows' part of the scale and term lines of the chunk that starts at the record's
// weight `start`. An fp16 scale times a sub-scale is exact as a float.
QT_INLINE void write_header(const struct qt_format *f, enum qt_layout layout, bool deep,
                            const uint8_t *record, int start, i32x4 sum, int quarter, u8x16 *out) {
    const struct qt_power_scheme *s = qt_power_scheme_of(f, deep);
    const struct qt_record r = qt_record_of(f, layout);
    const int group = start / qt_group_of(f);
    f32x4 scale = qt_scales(f, record, start / f->span, quarter);
    if (f->group && !deep)
        scale *= qt_to_float(qt_subs(&r, record, group, quarter));
    out[0] = (u8x16)scale;

    if (qt_is_biased(s))
        out[QT_QUARTERS] = (u8x16)((s->flipped ? sum : vec_splats(-bias_of(f, s, deep))) & 0xffff);
    for (int term = 0; term < s->min_terms; term++) {
        f32x4 min = -qt_halves_at(record + r.mins, quarter);
        if (f->group)
            min *= qt_to_float(qt_sub_mins(&r, record, group + term, quarter));
        out[(1 + term) * QT_QUARTERS] = (u8x16)min;
    }
}

QT_INLINE void unpack(const struct qt_format *f, enum qt_layout layout, bool deep,
                      const struct qt_job *job) {
    const struct qt_power_scheme *s = qt_power_scheme_of(f, deep);
    const struct qt_code_tables decoder = qt_code_tables_of(f, deep ? 0 : bias_of(f, s, deep));
    const int quads = QT_MIN(qt_group_of(f), QT_UNIT) / 4;
    const uint8_t *record = job->tiles[0];
    u8x16 *out = job->panel;

    for (int left = job->depth; left > 0; left -= f->block) {
        for (int unit = 0; unit < f->block / QT_UNIT; unit++) {
            QT_UNROLL
            for (int first = 0; first < QT_UNIT / 4; first += quads) {
                const int start = unit * QT_UNIT + first * 4;
                const bool opens = s->chunk <= QT_UNIT || start == 0;
                u8x16 *header = out;
                out += opens ? qt_header_lines(s) * QT_QUARTERS : 0;
                for (int quarter = 0; quarter < QT_QUARTERS; quarter++) {
                    const i32x4 sum = write_steps(f, layout, deep, &decoder, record, unit, first,
                                                  quads, quarter, out + quarter);
                    if (opens)
                        write_header(f, layout, deep, record, start, sum, quarter,
                                     header + quarter);
                }
                out += quads * (s->wide ? 2 : 1) * QT_QUARTERS;
            }
        }
        record += qt_record_of(f, layout).bytes;
    }
}

// The instances that a format has no use for are never referenced, and so never compiled.
#define INSTANCE(name, format, layout, deep)                                                       \
    static inline void name(const struct qt_job *job) {                                            \
        unpack(&qt_formats[QT_##format], layout, deep, job);                                       \
    }
#define INSTANCES(format, ...)                                                                     \
    INSTANCE(standard_##format, format, QT_PACKED, false)                                          \
    INSTANCE(deep_##format, format, QT_PACKED, true)                                               \
    INSTANCE(standard_expanded_##format, format, QT_EXPANDED, false)                               \
    INSTANCE(deep_expanded_##format, format, QT_EXPANDED, true)
QT_FORMATS(INSTANCES)

#define CHOICE(format, ...)                                                                        \
    case QT_##format:                                                                              \
        if (deep && !qt_formats[QT_##format].group)                                                \
            return NULL;                                                                           \
        if (layout == QT_PACKED)                                                                   \
            return deep ? deep_##format : standard_##format;                                       \
        if (!qt_formats[QT_##format].grid)                                                         \
            return NULL;                                                                           \
        return deep ? deep_expanded_##format : standard_expanded_##format;

qt_job_fn *qt_mma_unpacker(const struct qt_format *f, enum qt_layout layout, bool deep) {
    switch (f->id) { QT_FORMATS(CHOICE) }
    return NULL;
}
