// The panel kernels. They multiply by shape, so formats share them and differ only in unpacking.
#include "kernels/power/kernels.h"
#include "kernels/power/multiply.h"

// The mins of a whole job are one small float product: a rank-one update per group.
QT_INLINE void subtract_mins(const struct qt_power_scheme *s, const struct qt_job *job,
                             f32x4 (*tile)[4]) {
    const struct qt_multiply m = {.s = s, .quarters = QT_QUARTERS};
    struct qt_chunk at = qt_first_chunk(job, 0);
    struct qt_accumulators acc;
    QT_UNROLL
    for (int i = 0; i < QT_ACCUMULATORS; i++)
        __builtin_mma_xxsetaccz(&acc.of[i]);
    struct qt_operands loaded = qt_operands_at(m, at, 1);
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
    if (s->id == QT_SHAPE_min16)
        subtract_mins(&qt_shapes[QT_SHAPE_min16], job, tile);
    else if (s->id == QT_SHAPE_min32)
        subtract_mins(&qt_shapes[QT_SHAPE_min32], job, tile);
    else if (s->id == QT_SHAPE_min256)
        subtract_mins(&qt_shapes[QT_SHAPE_min256], job, tile);
    else if (s->id == QT_SHAPE_wide_min256)
        subtract_mins(&qt_shapes[QT_SHAPE_wide_min256], job, tile);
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

#define INSTANCE(name, shape, loop, ...)                                                           \
    static void name##_##shape(const struct qt_job *job) {                                         \
        loop((struct qt_multiply){.s = &qt_shapes[QT_SHAPE_##shape], __VA_ARGS__}, job);           \
    }
#define FULL(shape, ...) INSTANCE(full, shape, qt_multiply_in_turn, .quarters = 4)
#define OTHERS(shape, ...)                                                                         \
    INSTANCE(half, shape, qt_multiply_in_turn, .quarters = 2)                                      \
    INSTANCE(lxvp, shape, qt_multiply_in_turn, .quarters = 4, .paired = true)                      \
    INSTANCE(pingpong, shape, qt_multiply_pingpong, .quarters = 2, .pingpong = true)
QT_STANDARD_SHAPES(FULL)
QT_DEEP_SHAPES(FULL)
QT_STANDARD_SHAPES(OTHERS)

enum schedule { FULL_TILE, HALF_TILES, LXVP, PINGPONG, SCHEDULES };

#define STANDARD_ROW(shape, ...) {full_##shape, half_##shape, lxvp_##shape, pingpong_##shape},
#define DEEP_ROW(shape, ...) {full_##shape},
static qt_job_fn *const instances[QT_SHAPE_COUNT][SCHEDULES] = {QT_STANDARD_SHAPES(STANDARD_ROW)
                                                                    QT_DEEP_SHAPES(DEEP_ROW)};

static bool describe(const struct qt_format *f, enum qt_layout layout, bool deep,
                     enum schedule schedule, struct qt_kernel *out) {
    const struct qt_power_scheme *s = qt_shape_of(f, deep);
    const size_t lines = QT_SUPERBLOCK / s->chunk * qt_chunk_lines(s);
    *out = (struct qt_kernel){
        .rows = QT_TILE_ROWS,
        .columns = QT_PANEL_COLUMNS,
        .quantize = deep ? qt_mma_quantize_deep : qt_mma_quantize_standard,
        .activation_bytes = lines * QT_COLUMN_LINE,
        .activation_key = f->activation_block * QT_SHAPE_COUNT + s->id,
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
