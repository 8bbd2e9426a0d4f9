// The kernels that multiply panels. Their code depends only on a format's scheme (panel.h), so
// formats share it and differ only in unpacking.
#include "kernels/power/kernels.h"
#include "kernels/power/multiply.h"

// Subtracts the mins of a whole job as one small float product, with an outer product per group.
QT_INLINE void subtract_mins(const struct qt_power_scheme *s, const struct qt_job *job,
                             f32x4 (*tile)[4]) {
    const struct qt_multiply m = {.s = s, .quarters = QT_QUARTERS};
    struct qt_chunk at = qt_first_chunk(job, 0);
    struct qt_accumulators acc;
    QT_UNROLL
    for (int i = 0; i < QT_ACCUMULATORS; i++)
        __builtin_mma_xxsetaccz(&acc.of[i]);
    struct qt_ger_operands loaded = qt_operands_at(m, at, 1);
    for (int left = job->depth - s->chunk;; left -= s->chunk) {
        QT_UNROLL
        for (int term = 1; term < s->min_terms; term++)
            qt_step(m, QT_GER_MIN, &loaded, at, term + 1, &acc);
        if (left <= 0)
            break;
        at = qt_lines_on(at, qt_chunk_lines(s));
        qt_step(m, QT_GER_MIN, &loaded, at, 1, &acc);
    }
    qt_gers(m, QT_GER_MIN, &loaded, &acc);
    QT_UNROLL
    for (int i = 0; i < QT_ACCUMULATORS; i++) {
        f32x4 mins[4];
        __builtin_mma_disassemble_acc(mins, &acc.of[i]);
        QT_UNROLL
        for (int j = 0; j < 4; j++)
            tile[i][j] += mins[j];
    }
}

void qt_mma_finish(const struct qt_power_scheme *s, const struct qt_job *job, f32x4 (*tile)[4]) {
    if (s->id == QT_POWER_SCHEME_min16)
        subtract_mins(&qt_power_schemes[QT_POWER_SCHEME_min16], job, tile);
    else if (s->id == QT_POWER_SCHEME_min32)
        subtract_mins(&qt_power_schemes[QT_POWER_SCHEME_min32], job, tile);
    else if (s->id == QT_POWER_SCHEME_min256)
        subtract_mins(&qt_power_schemes[QT_POWER_SCHEME_min256], job, tile);
    else if (s->id == QT_POWER_SCHEME_wide_min256)
        subtract_mins(&qt_power_schemes[QT_POWER_SCHEME_wide_min256], job, tile);
    const bool flipped = s->flipped, first = job->first;
    float *const sums = job->sums;
    for (int i = 0; i < QT_ACCUMULATORS; i++) {
        float *out = sums + i % 2 * 4 * QT_TILE_ROWS + i / 2 * 4;
        u32x4 v[4] = {(u32x4)tile[i][0], (u32x4)tile[i][1], (u32x4)tile[i][2], (u32x4)tile[i][3]};
        if (flipped)
            qt_transpose(v);
        if (!first) {
            QT_UNROLL
            for (int j = 0; j < 4; j++)
                v[j] = (u32x4)((f32x4)v[j] + vec_xl(0, out + j * QT_TILE_ROWS));
        }
        QT_UNROLL
        for (int j = 0; j < 4; j++)
            vec_xst((f32x4)v[j], 0, out + j * QT_TILE_ROWS);
    }
}

#define INSTANCE(name, scheme, loop, ...)                                                          \
    static void name##_##scheme(const struct qt_job *job) {                                        \
        loop((struct qt_multiply){.s = &qt_power_schemes[QT_POWER_SCHEME_##scheme], __VA_ARGS__},  \
             job);                                                                                 \
    }
#define FULL(scheme, ...) INSTANCE(full, scheme, qt_multiply_in_turn, .quarters = 4)
#define OTHERS(scheme, ...)                                                                        \
    INSTANCE(half, scheme, qt_multiply_in_turn, .quarters = 2)                                     \
    INSTANCE(lxvp, scheme, qt_multiply_in_turn, .quarters = 4, .paired = true)                     \
    INSTANCE(pingpong, scheme, qt_multiply_pingpong, .quarters = 2, .pingpong = true)
QT_STANDARD_SCHEMES(FULL)
QT_DEEP_SCHEMES(FULL)
QT_STANDARD_SCHEMES(OTHERS)

enum schedule { FULL_TILE, HALF_TILES, LXVP, PINGPONG, SCHEDULES };

#define STANDARD_ROW(scheme, ...) {full_##scheme, half_##scheme, lxvp_##scheme, pingpong_##scheme},
#define DEEP_ROW(scheme, ...) {full_##scheme},
static qt_job_fn *const instances[QT_POWER_SCHEME_COUNT][SCHEDULES] = {
    QT_STANDARD_SCHEMES(STANDARD_ROW) QT_DEEP_SCHEMES(DEEP_ROW)};

static bool describe(const struct qt_format *f, enum qt_layout layout, bool deep,
                     enum schedule schedule, struct qt_kernel *out) {
    const struct qt_power_scheme *s = qt_power_scheme_of(f, deep);
    const size_t lines = QT_SUPERBLOCK / s->chunk * qt_chunk_lines(s);
    *out = (struct qt_kernel){
        .rows = QT_TILE_ROWS,
        .columns = QT_PANEL_COLUMNS,
        .quantize = deep ? qt_mma_quantize_deep : qt_mma_quantize_standard,
        .activation_bytes = lines * QT_COLUMN_LINE,
        .activation_key = f->activation_block * QT_POWER_SCHEME_COUNT + s->id,
        .bundles = {QT_PANEL_COLUMNS, 4, (int)lines * QT_COLUMN_LINE},
        .unpack = qt_mma_unpacker(f, layout, deep),
        .panel_bytes = lines * QT_LINE,
        .multiply = instances[s->id][schedule],
    };
    return out->unpack != NULL;
}

static void hinted_standard(const struct qt_job *job) {
    qt_hint_stream(job->tiles[0]);
    qt_mma_unpacker(job->format, QT_PACKED, false)(job);
}

static void hinted_deep(const struct qt_job *job) {
    qt_hint_stream(job->tiles[0]);
    qt_mma_unpacker(job->format, QT_PACKED, true)(job);
}

bool qt_mma_standard(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_PACKED, false, FULL_TILE, out);
}

bool qt_mma_standard_dcbt(const struct qt_format *f, struct qt_kernel *out) {
    const bool takes = qt_mma_standard(f, out);
    out->unpack = hinted_standard;
    return takes;
}

bool qt_mma_standard_8x8(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_PACKED, false, HALF_TILES, out);
}

bool qt_mma_standard_expanded(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_EXPANDED, false, FULL_TILE, out);
}

bool qt_mma_pingpong(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_PACKED, false, PINGPONG, out);
}

bool qt_mma_lxvp(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_PACKED, false, LXVP, out);
}

bool qt_mma_deep(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_PACKED, true, FULL_TILE, out);
}

bool qt_mma_deep_dcbt(const struct qt_format *f, struct qt_kernel *out) {
    const bool takes = qt_mma_deep(f, out);
    out->unpack = hinted_deep;
    return takes;
}

bool qt_mma_deep_expanded(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_EXPANDED, true, FULL_TILE, out);
}
