// The standard kernel with half the tile loads, for the formats that the deep kernel cannot take.
// A run fills all four C tiles. The sums are too many for the registers, so two runs are added to
// them at a time, a few columns after each tile product.
#include "kernels/x86/amx/standard.h"

enum { SIZE = 2 * QT_TMM_ROWS, TILES = 4 };
// A run is stored during the next. A pair is scaled during the two after that, half in each.
enum { SCALE_LAG = 3, STORED_RUNS = 4, COLUMNS_AT_A_TIME = SIZE / 2 / TILES };

// One run's sums, with those of the two tiles of rows side by side.
typedef vlanes stored_run[SIZE][2];

// C tile 2a + b takes the product of A tile a and B tile b. Each is loaded for its first use.
QT_INLINE void multiply_tile(struct run run, int c) {
    const int a = c / 2, b = c % 2;
    tile_zero(QT_TMM_C + c);
    if (b == 0)
        tile_load(QT_TMM_A + a, run.columns[a * QT_TMM_ROWS].codes + run.start,
                  sizeof *run.columns);
    if (a == 0)
        tile_load(QT_TMM_B + b, &run.panel[b].quads[run.start / 4], QT_LINE);
    tile_dot_signed(QT_TMM_C + c, QT_TMM_A + a, QT_TMM_B + b);
}

// What scales one run, for each of the two B tiles.
struct run_factors {
    vfloats scales[2], mins[2];
};

QT_INLINE void load_factors(const struct qt_format *f, struct run first, struct run_factors *pair) {
    QT_UNROLL
    for (int i = 0; i < 4; i++) {
        const int run = i / 2, b = i % 2;
        const struct standard_panel *panel = &first.panel[b];
        pair[run].scales[b] = (vfloats)panel->factors[first.index + run];
        pair[run].mins[b] =
            f->has_min ? (vfloats)panel->unit_mins[first.index + run] : all_floats(0);
    }
}

// Adds a pair of runs to column c.
QT_INLINE void scale_column(const struct qt_format *f, struct run first,
                            const struct run_factors *pair, stored_run *stored, int c,
                            vfloats *restrict sums) {
    const float *restrict x_scales = first.columns[c].scales + first.start / QT_UNIT;
    const float *restrict x_sums = first.columns[c].scaled_sums + first.start / QT_UNIT;
    vfloats column[2];
    QT_UNROLL
    for (int i = 0; i < 2; i++) {
        const vfloats even = to_floats(stored[0][c][i]) * pair[0].scales[i];
        const vfloats odd = to_floats(stored[1][c][i]);
        vfloats sum = sums[c * 2 + i];
        if (qt_standard_amx_depth(f) < QT_UNIT) { // the pair is one unit
            sum = fused(fused(odd, pair[1].scales[i], even), all_floats(x_scales[0]), sum);
        } else {
            sum = fused(even, all_floats(x_scales[0]), sum);
            sum = fused(odd * pair[1].scales[i], all_floats(x_scales[1]), sum);
        }
        if (f->has_min) {
            sum = fused_minus(pair[0].mins[i], all_floats(x_sums[0]), sum);
            sum = fused_minus(pair[1].mins[i], all_floats(x_sums[1]), sum);
        }
        column[i] = sum;
    }
    QT_UNROLL
    for (int i = 0; i < 2; i++)
        sums[c * 2 + i] = column[i];
}

// Multiplies run `at`, stores the one before, and scales half the columns of an earlier pair.
// Before the first run the indices wrap around, and so are out of range too.
QT_INLINE void step(const struct qt_job *job, const struct qt_format *f, size_t runs, size_t at,
                    int half, stored_run *stored) {
    const size_t to_store = at - 1, to_scale = at - SCALE_LAG - half;
    const int tiles = job->columns > QT_TMM_ROWS ? TILES : TILES / 2;
    const bool scales = to_scale < runs && half * QT_TMM_ROWS < job->columns;
    const struct run first = run_at(job, f, SIZE, scales ? to_scale : 0);
    struct run_factors pair[2];
    load_factors(f, first, pair);
    QT_UNROLL
    for (int c = 0; c < TILES; c++) {
        if (c < tiles && to_store < runs)
            tile_store(QT_TMM_C + c, &stored[to_store % STORED_RUNS][c / 2 * QT_TMM_ROWS][c % 2],
                       sizeof **stored);
        if (c < tiles && at < runs)
            multiply_tile(run_at(job, f, SIZE, at), c);
        if (!scales)
            continue;
        QT_UNROLL
        for (int i = 0; i < COLUMNS_AT_A_TIME; i++)
            scale_column(f, first, pair, &stored[to_scale % STORED_RUNS],
                         half * QT_TMM_ROWS + c * COLUMNS_AT_A_TIME + i, (vfloats *)job->sums);
    }
}

QT_INLINE void multiply(const struct qt_job *given, const struct qt_format *f) {
    const struct qt_job job = *given;
    // The panel and the activations both have zeros to complete the last pair.
    const int pair_depth = 2 * qt_standard_amx_depth(f);
    const size_t runs = 2 * (size_t)QT_DIV_UP(job.depth, pair_depth);
    const uint8_t *ahead = job.ahead;
    _Alignas(QT_LINE) stored_run stored[STORED_RUNS];
    if (job.first)
        memset(job.sums, 0, sizeof(float) * SIZE * SIZE);
    for (size_t at = 0; at < runs + SCALE_LAG; at += 2) {
        if (at < runs)
            prefetch_lines(&ahead, job.ahead_lines * pair_depth / QT_UNIT);
        step(&job, f, runs, at, 1, stored);
        step(&job, f, runs, at + 1, 0, stored);
    }
}

// clang-format off
// Formats with the same runs and mins share their multiply.
#define MULTIPLY(format) static void multiply_like_##format(const struct qt_job *job) { multiply(job, &qt_formats[QT_##format]); }
MULTIPLY(Q4_0) MULTIPLY(Q4_1) MULTIPLY(NVFP4)

static void quantize(const struct qt_format *f, const float *const *x, int columns, int depth, void *out) {
    qt_quantize_x86(quantized_like(f), QT_QUADS, SIZE, x, columns, depth, out);
}
// clang-format on

static void unpack(const struct qt_job *job) {
    qt_unpack_standard_amx(job, SIZE);
}

bool qt_standard_amx_32x32(const struct qt_format *f, struct qt_kernel *out) {
    if (f->span == QT_SUPERBLOCK)
        return false;
    *out = describe_tile(f, SIZE);
    out->quantize = quantize;
    out->unpack = unpack;
    out->panel_bytes = 2 * sizeof(struct standard_panel);
    out->multiply = f->span < QT_UNIT ? multiply_like_NVFP4
                    : f->has_min      ? multiply_like_Q4_1
                                      : multiply_like_Q4_0;
    return true;
}
