// The deep AMX kernel: 32 rows by 32 columns, for the formats with one float scale per superblock.
//
// The panel holds sub * value, so that a tile sums a whole superblock before it is drained. Where
// that does not fit a byte it is two planes, whose sums are joined as integers:
//
//     sub * value = low + (high << shift)
//
// A step multiplies two A tiles by two B tiles over one superblock. The B tiles are the 32 rows, or
// the two planes of 16 of them. Meanwhile the vector unit scales the sums of the step before.
// A sum is at most 256 * 4096 * 127, which fits 32 bits.
#include "kernels/x86/amx/operands.h"

enum { ROWS = 2 * QT_TILE_ROWS, COLUMNS = 2 * QT_TMM_ROWS };
enum { QUARTERS = QT_SUPERBLOCK / QT_DEEP_AMX_DEPTH };

struct deep_factors {
    vlanes scale;
    struct sub_mins sub_mins;
};

// One step's weights. With two planes, only the first factors are used.
struct deep_panel {
    vlanes quads[2][UNITS * QUADS];
    struct deep_factors factors[2];
};

// Q3_K's products reach +128 but not -128, so they are negated, and its scale with them.
QT_INLINE int planes_of(const struct qt_format *f) {
    return f->max_sub * f->max_value <= 128 ? 1 : 2;
}

// Formats with a min have no signs and 6-bit sub-scales, either half of which times a value fits an
// unsigned byte. The others split the product into its two bytes, of which the high one is signed.
QT_INLINE int shift_of(const struct qt_format *f) {
    return f->has_min ? 3 : 8;
}

QT_INLINE vlanes one_plane(struct rows rows, size_t unit, int quad) {
    if (!rows.f->group)
        return signed_values(rows, unit, quad);
    return folded_quad(rows, unit, quad) ^ (rows.f->offset ? 0x80808080 : 0);
}

QT_INLINE void two_planes(struct rows rows, size_t unit, int quad, vlanes *low, vlanes *high) {
    const struct qt_format *f = rows.f;
    const vlanes biased = packed_values(rows, unit, quad, true);
    const vlanes group_sub = packed_sub(rows, unit * (QT_UNIT / f->group) + 4 * quad / f->group);
    const vhalves sub = (vhalves)in_both_halves(group_sub);
    if (f->has_min) {
        *low = (vlanes)((vhalves)biased * (sub & 7));
        *high = (vlanes)((vhalves)biased * (sub >> 3));
        return;
    }
    const vhalves bias = sub * (uint16_t)f->offset;
    const vhalves even = (vhalves)multiply_pairs(biased, (vlanes)(sub & 0xff)) - bias;
    const vhalves odd = (vhalves)multiply_pairs(biased, (vlanes)(sub << 8)) - bias;
    *low = (vlanes)((even & 0xff) | odd << 8);
    *high = (vlanes)(even >> 8 | (odd & 0xff00));
}

// `b` is the first of the B tiles that these rows fill.
QT_INLINE void unpack_rows(struct rows rows, int b, struct deep_panel *panel) {
    const struct qt_format *f = rows.f;
    for (size_t unit = 0; unit < UNITS; unit++) {
        // All are read before any is stored: a store could alias them.
        vlanes planes[2][QUADS];
        QT_UNROLL
        for (int quad = 0; quad < QUADS; quad++) {
            if (planes_of(f) == 1)
                planes[0][quad] = one_plane(rows, unit, quad);
            else
                two_planes(rows, unit, quad, &planes[0][quad], &planes[1][quad]);
        }
        QT_UNROLL
        for (int i = 0; i < planes_of(f) * QUADS; i++)
            panel->quads[b + i / QUADS][unit * QUADS + i % QUADS] = planes[i / QUADS][i % QUADS];
    }
    const vfloats scale = packed_scale(rows, 0);
    const bool negated = planes_of(f) == 1 && f->group && f->offset;
    panel->factors[b].scale = (vlanes)(negated ? -scale : scale);
    if (pairs_of(f))
        unpack_sub_mins(rows, &panel->factors[b].sub_mins);
}

QT_INLINE void unpack(const struct qt_job *job, const struct qt_format *f) {
    const size_t superblock_bytes = qt_tile_bytes(f, QT_PACKED, QT_SUPERBLOCK);
    const int superblocks = job->depth / QT_SUPERBLOCK, planes = planes_of(f);
    for (int tile = 0; tile < ROWS / QT_TILE_ROWS; tile++) {
        struct rows rows = {f, job->tiles[tile], 0};
        struct deep_panel *panel = (struct deep_panel *)job->panel + (planes == 2 ? tile : 0);
        for (int i = 0; i < superblocks; i++, panel += planes, rows.superblock += superblock_bytes)
            unpack_rows(rows, planes == 2 ? 0 : tile, panel);
    }
}

struct step {
    const struct deep_panel *panel;
    const struct qt_column *columns;
    vfloats *sums; // of its first row
};

QT_INLINE struct step step_at(const struct qt_job *job, const struct qt_format *f, size_t at) {
    return (struct step){(const struct deep_panel *)job->panel + at,
                         (const struct qt_column *)job->activations + at / planes_of(f) * COLUMNS,
                         (vfloats *)job->sums + at % planes_of(f)};
}

// C tile 2a + b takes the product of A tile a and B tile b. Each is loaded for its first use.
QT_INLINE void multiply_tile(const struct qt_format *f, struct step step, int quarter, int c) {
    const int a = c / 2, b = c % 2, start = quarter * QT_DEEP_AMX_DEPTH;
    if (quarter == 0)
        tile_zero(QT_TMM_C + c);
    if (b == 0)
        tile_load(QT_TMM_A + a, step.columns[a * QT_TMM_ROWS].codes + start, sizeof *step.columns);
    if (a == 0)
        tile_load(QT_TMM_B + b, &step.panel->quads[b][start / 4], QT_LINE);
    if (planes_of(f) == 2 && (b == 0 || f->has_min))
        tile_dot_unsigned(QT_TMM_C + c, QT_TMM_A + a, QT_TMM_B + b);
    else
        tile_dot_signed(QT_TMM_C + c, QT_TMM_A + a, QT_TMM_B + b);
}

// Scales a quarter of the columns. `stored` has the sums of the two B tiles side by side.
QT_INLINE void scale_columns(const struct qt_format *f, struct step step, int quarter,
                             vlanes (*stored)[2]) {
    const struct deep_factors *restrict factors = step.panel->factors;
    const struct qt_column *restrict columns = step.columns;
    vfloats *restrict sums = step.sums;
    QT_UNROLL
    for (int j = 0; j < COLUMNS / QUARTERS; j++) {
        const int c = quarter * (COLUMNS / QUARTERS) + j;
        QT_UNROLL
        for (int b = 0; b < 2 / planes_of(f); b++) {
            const int at = c * (ROWS / LANES) + b;
            const vlanes ints =
                planes_of(f) == 1 ? stored[c][b] : stored[c][0] + (stored[c][1] << shift_of(f));
            vfloats sum = to_floats(ints) * (vfloats)factors[b].scale;
            if (pairs_of(f))
                sum = less_sub_mins(sum, &factors[b].sub_mins, pairs_of(f), &columns[c]);
            sums[at] = fused(sum, all_floats(columns[c].scales[0]), sums[at]);
        }
    }
}

QT_INLINE void multiply(const struct qt_job *given, const struct qt_format *f) {
    const struct qt_job job = *given;
    const size_t steps = (size_t)job.depth / QT_SUPERBLOCK * planes_of(f);
    const int tiles = job.columns > QT_TMM_ROWS ? 4 : 2;
    const uint8_t *ahead = job.ahead;
    _Alignas(QT_LINE) vlanes stored[COLUMNS][2];
    if (job.first)
        memset(job.sums, 0, sizeof(float) * ROWS * COLUMNS);
    for (size_t at = 0; at <= steps; at++) {
        if (at < steps)
            prefetch_lines(&ahead, job.ahead_lines * UNITS / planes_of(f));
        QT_UNROLL
        for (int quarter = 0; quarter < QUARTERS; quarter++) {
            QT_UNROLL
            for (int c = 0; c < 4; c++) {
                if (c < tiles && quarter == 0 && at > 0)
                    tile_store(QT_TMM_C + c, &stored[c / 2 * QT_TMM_ROWS][c % 2], sizeof *stored);
                if (c < tiles && at < steps)
                    multiply_tile(f, step_at(&job, f, at), quarter, c);
            }
            if (at > 0 && quarter * (COLUMNS / QUARTERS) < job.columns)
                scale_columns(f, step_at(&job, f, at - 1), quarter, stored);
        }
    }
}

// clang-format off
#define DEEP_FORMATS(X) \
    X(TQ1_0) X(TQ2_0) X(IQ1_S) X(IQ1_M) X(IQ2_XXS) X(IQ2_XS) X(IQ2_S) X(IQ3_XXS) X(IQ3_S) X(IQ4_XS) \
    X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K)
#define UNPACK(format) static void unpack_##format(const struct qt_job *job) { unpack(job, &qt_formats[QT_##format]); }
#define UNPACK_ENTRY(format) [QT_##format] = unpack_##format,
DEEP_FORMATS(UNPACK)
static qt_job_fn *const unpackers[QT_FORMAT_COUNT] = {DEEP_FORMATS(UNPACK_ENTRY)};

// Formats with the same planes and mins share their multiply.
#define MULTIPLY(format) static void multiply_like_##format(const struct qt_job *job) { multiply(job, &qt_formats[QT_##format]); }
MULTIPLY(Q2_K) MULTIPLY(Q3_K) MULTIPLY(Q4_K) MULTIPLY(Q6_K)

static void quantize(const struct qt_format *f, const float *const *x, int columns, int depth, void *out) {
    qt_quantize_x86(quantized_like(f), QT_QUADS, COLUMNS, x, columns, depth, out);
}
// clang-format on

bool qt_deep_amx_32x32(const struct qt_format *f, struct qt_kernel *out) {
    if (!unpackers[f->id])
        return false;
    *out = describe_tile(f, COLUMNS);
    out->quantize = quantize;
    out->unpack = unpackers[f->id];
    out->panel_bytes = planes_of(f) * sizeof(struct deep_panel);
    if (planes_of(f) == 1)
        out->multiply = f->has_min ? multiply_like_Q2_K : multiply_like_Q3_K;
    else
        out->multiply = f->has_min ? multiply_like_Q4_K : multiply_like_Q6_K;
    return true;
}
