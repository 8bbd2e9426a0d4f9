// The standard kernel whose sums stay in registers, for every format. The four C tiles take the
// runs in turn: while one is multiplied, an earlier one is stored, and a still earlier one scaled.
#include "kernels/x86/amx/standard.h"

enum { COLUMNS = QT_TMM_ROWS, TURNS = 4 };
// In runs. A product takes 52 cycles, and a stored tile is best left alone for some tens more.
enum { STORE_LAG = 2, SCALE_LAG = 4 };

QT_INLINE void multiply_run(struct run run, int turn) {
    const int a = QT_TMM_A + turn % 2, b = QT_TMM_B + turn % 2;
    tile_zero(QT_TMM_C + turn);
    tile_load(a, run.columns->codes + run.start, sizeof *run.columns);
    tile_load(b, &run.panel->quads[run.start / 4], QT_LINE);
    tile_dot_signed(QT_TMM_C + turn, a, b);
}

QT_INLINE void scale_run(const struct qt_format *f, struct run run, bool with_sub_mins,
                         vlanes *stored, vfloats *sums) {
    const size_t unit = run.start / QT_UNIT;
    QT_UNROLL
    for (int c = 0; c < COLUMNS; c++) {
        const struct qt_column *column = &run.columns[c];
        vfloats sum = to_floats(stored[c]) * (vfloats)run.panel->factors[run.index];
        if (with_sub_mins)
            sum = less_sub_mins(sum, &run.panel->sub_mins, pairs_of(f), column);
        sums[c] = fused(sum, all_floats(column->scales[unit]), sums[c]);
        if (f->has_min && !f->group)
            sums[c] = fused_minus((vfloats)run.panel->unit_mins[unit],
                                  all_floats(column->scaled_sums[unit]), sums[c]);
        QT_SETTLE(sums[c]);
    }
}

QT_INLINE void multiply(const struct qt_job *given, const struct qt_format *f) {
    const struct qt_job job = *given;
    const size_t depth = qt_standard_amx_depth(f), runs = job.depth / depth;
    const uint8_t *ahead = job.ahead;
    _Alignas(QT_LINE) vlanes stored[TURNS][COLUMNS];
    vfloats sums[COLUMNS];
    QT_UNROLL
    for (int i = 0; i < COLUMNS; i++)
        sums[i] = job.first ? all_floats(0) : ((const vfloats *)job.sums)[i];
    for (size_t first = 0; first < runs + SCALE_LAG; first += TURNS) {
        if (first < runs)
            prefetch_lines(&ahead,
                           job.ahead_lines * (int)(QT_MIN(runs - first, TURNS) * depth / QT_UNIT));
        QT_UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            // Before the first run these wrap around, and so are out of range too.
            const size_t at = first + turn, to_store = at - STORE_LAG, to_scale = at - SCALE_LAG;
            const int store_turn = (turn + TURNS - STORE_LAG) % TURNS;
            const int scale_turn = (turn + TURNS - SCALE_LAG) % TURNS;
            if (at < runs)
                multiply_run(run_at(&job, f, COLUMNS, at), turn);
            if (to_store < runs)
                tile_store(QT_TMM_C + store_turn, stored[store_turn], QT_LINE);
            if (to_scale >= runs)
                continue;
            const struct run run = run_at(&job, f, COLUMNS, to_scale);
            if (pairs_of(f) && scale_turn == TURNS - 1 && run.start + depth == QT_SUPERBLOCK)
                scale_run(f, run, true, stored[scale_turn], sums);
            else
                scale_run(f, run, false, stored[scale_turn], sums);
        }
    }
    QT_UNROLL
    for (int i = 0; i < COLUMNS; i++)
        ((vfloats *)job.sums)[i] = sums[i];
}

// clang-format off
// Formats with the same runs and mins share their multiply.
#define MULTIPLY(format) static void multiply_like_##format(const struct qt_job *job) { multiply(job, &qt_formats[QT_##format]); }
MULTIPLY(Q4_0) MULTIPLY(Q4_1) MULTIPLY(Q2_K) MULTIPLY(Q4_K) MULTIPLY(Q6_K)

static void quantize(const struct qt_format *f, const float *const *x, int columns, int depth, void *out) {
    qt_quantize_x86(quantized_like(f), QT_QUADS, COLUMNS, x, columns, depth, out);
}
// clang-format on

static void unpack(const struct qt_job *job) {
    qt_unpack_standard_amx(job, QT_TILE_ROWS);
}

bool qt_standard_amx_16x16(const struct qt_format *f, struct qt_kernel *out) {
    *out = describe_tile(f, COLUMNS);
    out->quantize = quantize;
    out->unpack = unpack;
    out->panel_bytes = sizeof(struct standard_panel);
    if (qt_standard_amx_depth(f) < QT_UNIT)
        out->multiply = f->has_min ? multiply_like_Q2_K : multiply_like_Q6_K;
    else if (f->has_min)
        out->multiply = f->group ? multiply_like_Q4_K : multiply_like_Q4_1;
    else
        out->multiply = multiply_like_Q4_0;
    return true;
}
