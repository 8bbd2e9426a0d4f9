// The GEMV on packed codes, for plain NEON and SDOT. The file that includes this one defines the
// vectors, their ORDER and dot(), as tile.h describes.
//
// Each lane of an accumulator is a row, so nothing is reduced across lanes. Codes are multiplied
// without removing their offset: an accumulator starts at a value that cancels it. Sums stay below
// 2^28 where integer sub-scales multiply them. Elsewhere they stay below 2^20, and so can carry the
// bias of operands.h.
#pragma once

#include "kernels/arm/records.h"
#include "kernels/arm/tile.h"

// There are always four accumulators: `quarters` sets of 4 rows, times `columns`.
struct gemv {
    const struct qt_format *format;
    struct qt_record record;
    int quarters, columns;
    int first;               // the first quarter of the tile that is computed
    const char *activations; // those of the current superblock
};

QT_INLINE const struct qt_gemv_column *gemv_column(struct gemv g, int c) {
    return (const void *)(g.activations + c * qt_gemv_column_bytes(ORDER));
}

// Quarter r of the accumulators' rows, in a line of the record.
QT_INLINE const uint8_t *quarter_at(struct gemv g, const uint8_t *line, int r) {
    return line + 16 * g.first + 16 * r;
}

// Adds the products of the q-th four weights after depth k, which is a multiple of 16.
QT_INLINE int32x4_t add_quad(struct gemv g, int32x4_t acc, int8x16_t weights, int c, size_t k,
                             int q) {
    const int8_t *vectors = gemv_column(g, c)->q + k * (4 / lanes());
    return dot(acc, weights, vld1q_s8(vectors + q / lanes() * 16), q % lanes());
}

QT_INLINE int32x4_t group_start(struct gemv g, int c, size_t group) {
    return *(const volatile int32x4_t *)gemv_column(g, c)->starts[group]; // volatile: see afresh()
}

QT_INLINE void begin_group(struct gemv g, int32x4_t *acc, size_t group) {
    QT_UNROLL
    for (int c = 0; c < g.columns; c++)
        acc[c] = qt_gain(g.format) == 1 ? group_start(g, c, group) : vdupq_n_s32(0);
}

QT_INLINE int32x4_t end_group(struct gemv g, const int32x4_t *acc, int c, size_t group) {
    const int gain = qt_gain(g.format);
    if (gain == 1)
        return acc[c];
    return gain < 0 ? group_start(g, c, group) - acc[c] * -gain
                    : group_start(g, c, group) + acc[c] * gain;
}

QT_INLINE struct qt_unit unit_of(struct gemv g, const uint8_t *record, size_t index, int r) {
    const uint8_t *lines = record + g.record.units + index * g.record.stored_bits * QT_LINE;
    return qt_load_unit(qt_coding_of(g.format), ORDER, quarter_at(g, lines, r),
                        quarter_at(g, record + g.record.signs, r), (int)index);
}

// Adds the products of `count` quads of the 32 weights that start at depth k of the superblock.
QT_INLINE void add_quads(struct gemv g, int32x4_t *acc, const struct qt_unit *unit, size_t k,
                         int first, int count) {
    QT_UNROLL
    for (int q = first; q < first + count; q++) {
        const int8x16_t weights =
            qt_quad(qt_coding_of(g.format), unit, q, vld1q_s8(g.format->values));
        QT_UNROLL
        for (int c = 0; c < g.columns; c++) {
            acc[c] = add_quad(g, acc[c], weights, c, k, q);
            if (g.columns > 1)
                acc[c] = pinned(acc[c], c);
        }
    }
}

QT_INLINE float32x4_t scales_of(struct gemv g, const uint8_t *record, size_t span, int r) {
    const size_t row = span * QT_TILE_ROWS + 4 * g.first + r / 2 * 8;
    return qt_scales(g.format, record + row * g.record.scale_bytes, r % 2);
}

QT_INLINE float32x4_t mins_of(struct gemv g, const uint8_t *record, int r) {
    return qt_mins(record + g.record.mins + 8 * g.first + r / 2 * 16, r % 2);
}

// Adds one record of a format whose activations have a scale per 32. The record starts at depth 32
// * `at` of the superblock.
QT_INLINE void add_small_record(struct gemv g, float32x4_t *sums, const uint8_t *record,
                                size_t at) {
    const struct qt_format *f = g.format;
    const int groups = QT_UNIT / qt_gemv_group(f), quads = 8 / groups;
    for (size_t u = 0; u < (size_t)f->block / QT_UNIT; u++, at++) {
        QT_UNROLL
        for (int r = 0; r < g.quarters; r++) {
            const struct qt_unit unit = unit_of(g, record, u, r);
            QT_UNROLL
            for (int half = 0; half < groups; half++) {
                int32x4_t acc[4];
                begin_group(g, acc, at * groups + half);
                add_quads(g, acc, &unit, at * QT_UNIT, half * quads, quads);
                const float32x4_t scale = scales_of(g, record, groups > 1 ? 2 * u + half : 0, r);
                QT_UNROLL
                for (int c = 0; c < g.columns; c++) {
                    const struct qt_gemv_column *column = gemv_column(g, c);
                    float32x4_t x = as_floats(end_group(g, acc, c, at * groups + half)) - QT_BIAS;
                    x *= scale;
                    if (f->has_min)
                        x = vfmsq_n_f32(x, mins_of(g, record, r), column->sums[at]);
                    sums[r + c] = vfmaq_n_f32(sums[r + c], x, column->scales[at]);
                }
            }
        }
    }
}

// Returns the sum, over a record's groups, of the sub-min times the sum of the group's activations.
QT_INLINE int32x4_t total_of_mins(struct gemv g, const uint8_t *record, int r, int c) {
    int32x4_t total = vdupq_n_s32(0);
    QT_UNROLL
    for (int k = QT_HIGH_DIGITS; k <= QT_LOW_DIGITS; k += 16) {
        total = shift_digit(total);
        QT_UNROLL
        for (int q = 0; q < QT_SUPERBLOCK / g.format->group / 4; q++) {
            const uint8_t *line = quarter_at(g, record + g.record.sub_mins + q * QT_LINE, r);
            const uint8x16_t mins = qt_reorder(ORDER, qt_sub_mins(g.format, vld1q_u8(line)));
            total = add_quad(g, total, vreinterpretq_s8_u8(mins), c, k, q);
        }
    }
    return total;
}

QT_INLINE void add_weighted_unit(struct gemv g, int32x4_t *totals, const uint8_t *record, size_t u,
                                 int r) {
    const int groups = QT_UNIT / g.format->group, quads = 8 / groups;
    const uint8_t *subs = quarter_at(g, record + g.record.subs + qt_group_byte((int)u * groups), r);
    const struct qt_unit unit = unit_of(g, record, u, r);
    QT_UNROLL
    for (int half = 0; half < groups; half++) {
        int32x4_t acc[4];
        begin_group(g, acc, u * groups + half);
        add_quads(g, acc, &unit, u * QT_UNIT, half * quads, quads);
        QT_UNROLL
        for (int c = 0; c < g.columns; c++)
            totals[c] = vmlaq_s32(totals[c], end_group(g, acc, c, u * groups + half),
                                  qt_subs(g.format, subs + half));
    }
}

// Adds one record of a format whose blocks are 256 weights long.
QT_INLINE void add_superblock(struct gemv g, float32x4_t *sums, const uint8_t *record) {
    const struct qt_format *f = g.format;
    int32x4_t totals[4];
    QT_UNROLL
    for (int i = 0; i < 4; i++)
        totals[i] = f->group ? vdupq_n_s32(0) : group_start(g, i % g.columns, 0);
    for (size_t u = 0; u < QT_SUPERBLOCK / QT_UNIT; u++) {
        QT_UNROLL
        for (int r = 0; r < g.quarters; r++) {
            if (f->group) {
                add_weighted_unit(g, totals + r, record, u, r);
            } else {
                const struct qt_unit unit = unit_of(g, record, u, r);
                add_quads(g, totals + r, &unit, u * QT_UNIT, 0, 8);
            }
        }
    }
    QT_UNROLL
    for (int i = 0; i < 4; i++) {
        const int r = i % g.quarters, c = i % g.columns;
        float32x4_t x = f->group ? to_floats(totals[i]) : as_floats(totals[i]) - QT_BIAS;
        x *= scales_of(g, record, 0, r);
        if (f->has_min)
            x = vfmsq_f32(x, to_floats(total_of_mins(g, record, r, c)), mins_of(g, record, r));
        sums[i] = vfmaq_n_f32(sums[i], x, gemv_column(g, c)->scales[0]);
    }
}

// Multiplies by `columns` columns, whose activations were quantized in tiles of `width` columns.
QT_INLINE void gemv(const struct qt_format *f, int columns, const struct qt_job *job, int width) {
    struct gemv g = {f, qt_record_of(f, QT_PACKED), 4 / columns, columns, 0, job->activations};
    const uint8_t *superblock = job->tiles[0];
    const int apart = columns == 1 ? 4 : QT_TILE_ROWS; // floats between the accumulators' sums
    for (int i = 0; i < columns * QT_TILE_ROWS; i += 4)
        vst1q_f32(job->sums + i, vdupq_n_f32(0));
    for (int left = job->depth; left > 0; left -= QT_SUPERBLOCK) {
        const size_t records = QT_MIN(left, QT_SUPERBLOCK) / f->block;
        for (g.first = 0; g.first < 4; g.first += g.quarters) {
            float32x4_t sums[4];
            QT_UNROLL
            for (int i = 0; i < 4; i++)
                sums[i] = vld1q_f32(job->sums + 4 * g.first + i * apart);
            if (f->activation_block == QT_SUPERBLOCK)
                add_superblock(g, sums, superblock);
            else
                for (size_t i = 0; i < records; i++)
                    add_small_record(g, sums, superblock + i * g.record.bytes,
                                     i * (f->block / QT_UNIT));
            QT_UNROLL
            for (int i = 0; i < 4; i++)
                vst1q_f32(job->sums + 4 * g.first + i * apart, sums[i]);
        }
        superblock += QT_SUPERBLOCK / f->block * g.record.bytes;
        g.activations += width * qt_gemv_column_bytes(ORDER);
    }
}

typedef void gemv_fn(const struct qt_job *job, int width);

#define GEMV_INSTANCE(format, columns)                                                             \
    static void gemv_##columns##_##format(const struct qt_job *job, int width) {                   \
        gemv(&qt_formats[QT_##format], columns, job, width);                                       \
    }
#define GEMV_INSTANCES(format, ...) GEMV_INSTANCE(format, 1) GEMV_INSTANCE(format, 4)
#define GEMV_ENTRY(format, ...) {gemv_1_##format, gemv_4_##format},
QT_FORMATS(GEMV_INSTANCES)
static const struct { gemv_fn *one, *four; } gemvs[] = {QT_FORMATS(GEMV_ENTRY)};

static void multiply_one_column(const struct qt_job *job) {
    gemvs[job->format->id].one(job, 1);
}

// With only one or two columns, multiplying each alone is quicker and gives the same bits.
static void multiply_four_columns(const struct qt_job *job) {
    if (job->columns > 2) {
        gemvs[job->format->id].four(job, 4);
        return;
    }
    struct qt_job single = *job;
    for (int c = 0; c < job->columns; c++) {
        gemvs[job->format->id].one(&single, 4);
        single.activations = (const char *)single.activations + qt_gemv_column_bytes(ORDER);
        single.sums += QT_TILE_ROWS;
    }
}

static void quantize_one_column(const struct qt_format *f, const float *const *x, int columns,
                                int depth, void *out) {
    qt_quantize_for_gemv(ORDER, 1, f, x, columns, depth, out);
}

static void quantize_four_columns(const struct qt_format *f, const float *const *x, int columns,
                                  int depth, void *out) {
    qt_quantize_for_gemv(ORDER, 4, f, x, columns, depth, out);
}

static bool describe_gemv(const struct qt_format *f, int columns, struct qt_kernel *out) {
    *out =
        (struct qt_kernel){.rows = QT_TILE_ROWS,
                           .columns = columns,
                           .quantize = columns == 1 ? quantize_one_column : quantize_four_columns,
                           .activation_bytes = columns * qt_gemv_column_bytes(ORDER),
                           .activation_key = f->id,
                           .bundles = qt_unbundled(qt_gemv_column_bytes(ORDER)),
                           .multiply = columns == 1 ? multiply_one_column : multiply_four_columns};
    return true;
}
