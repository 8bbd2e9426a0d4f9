// The descriptor of fused blocks.
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "variants/block/operands.h"
#include "variants/revision/revision.h"

static const struct qt_unit_family families[] = {
    [QT_SEPARATE] = {"block-separate", .setting = QT_SEPARATE},
    [QT_FUSED] = {"block-fused", .setting = QT_FUSED},
    [QT_FUSED_WITH_DOWN] = {"block-fused", "down", .min_n = 3, .setting = QT_FUSED_WITH_DOWN},
    {0},
};

static struct qt_unit_registry filled;

// No race needs a lesser unit, which would only slow down its products.
static void fill(void) {
    qt_fill_unit_registry(&filled, families, QT_CODE(qt_block_run), QT_FORMAT_COUNT);
    for (int i = 0; i < filled.count; i++)
        filled.variants[i].candidate.outdone_by =
            filled.variants[0].candidate.features & ~filled.variants[i].candidate.features;
}

static const struct qt_unit_registry *registry(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill);
    return &filled;
}

static const struct qt_candidate *candidate_at(int index) {
    return qt_unit_candidate_at(registry(), index);
}

// Prompts on float weights lose by fusion.
static const struct qt_candidate *default_variant(const struct qt_shape *shape, enum qt_hold hold,
                                                  int64_t n, uint32_t allowed, bool has_host) {
    enum { LEAST_FOR_PANELS = 32 };
    const bool apart = n >= LEAST_FOR_PANELS && qt_formats[shape->format].is_float;
    const struct qt_unit_family *family = &families[apart ? QT_SEPARATE : QT_FUSED];
    return hold == QT_HOLD_NATIVE ? qt_unit_default(registry(), family, allowed, has_host) : NULL;
}

static const char *format_name(int format) {
    return qt_matmul_operation.format_name(format);
}

static const struct qt_peak *peak_of(int format) {
    return qt_matmul_operation.peak_of(format);
}

static struct qt_shape product_shape(const struct qt_shape *shape, int rows) {
    return qt_matmul_shape(shape->format, shape->sizes[rows], shape->sizes[QT_BLOCK_K],
                           shape->sizes[QT_BLOCK_EXPERTS]);
}

static const char *flaw(const struct qt_shape *shape, struct qt_label *why) {
    const int64_t *sizes = shape->sizes;
    if (sizes[QT_BLOCK_IS_QKV]
            ? sizes[QT_BLOCK_EXPERTS]
            : sizes[QT_BLOCK_OTHER_M] != sizes[QT_BLOCK_M] || sizes[QT_BLOCK_M] > QT_MAX_DEPTH)
        return strcpy(why->text, "no block has such products");
    const struct qt_shape first = product_shape(shape, QT_BLOCK_M);
    const struct qt_shape other = product_shape(shape, QT_BLOCK_OTHER_M);
    return qt_matmul_operation.flaw(&first, why) ?: qt_matmul_operation.flaw(&other, why);
}

static struct qt_label label(const struct qt_shape *shape) {
    const int64_t *sizes = shape->sizes;
    struct qt_label label;
    if (sizes[QT_BLOCK_IS_QKV])
        snprintf(label.text, sizeof label.text, "QKV %" PRId64 "/%" PRId64 "x%" PRId64,
                 sizes[QT_BLOCK_M], sizes[QT_BLOCK_OTHER_M], sizes[QT_BLOCK_K]);
    else
        snprintf(label.text, sizeof label.text, "FFN %" PRId64 "x%" PRId64 "%s", sizes[QT_BLOCK_M],
                 sizes[QT_BLOCK_K], sizes[QT_BLOCK_EXPERTS] ? " experts" : "");
    return label;
}

static double multiply_adds(const struct qt_shape *shape, int64_t n) {
    double weights = 0;
    for (int i = 0; i < QT_BLOCK_MATRICES; i++) {
        const struct qt_block_matrix matrix = qt_block_matrix_of(shape, i);
        weights += (double)matrix.m * (double)matrix.k;
    }
    return weights * (double)QT_MAX(shape->sizes[QT_BLOCK_EXPERTS], 1) * (double)n;
}

static double token_share(const struct qt_shape *shape) {
    const struct qt_shape first = product_shape(shape, QT_BLOCK_M);
    return qt_matmul_operation.token_share(&first);
}

// The products' own checks cover their kernels, so these are few and small.
static int list_checks(int format, struct qt_check *checks) {
    const int block = qt_formats[format].block, k = QT_MAX(block, 64);
    const struct qt_check all[] = {
        {qt_gated_shape(format, QT_SUPERBLOCK + QT_MAX(block, 32), k, 0), .n = 3, .threads = 2},
        {qt_gated_shape(format, 37, k, 2), .n = 1, .threads = 3},
        {qt_qkv_shape(format, 37, 19, k), .n = 2, .threads = 2},
    };
    memcpy(checks, all, sizeof all);
    return QT_COUNT(all);
}

// As many rows as a sample of its first product has, in whole superblocks for down.
static struct qt_shape sample(const struct qt_shape *whole, int together, int64_t elements,
                              int threads) {
    const struct qt_shape first = product_shape(whole, QT_BLOCK_M);
    const struct qt_shape part = qt_matmul_operation.sample(&first, together, elements, threads);
    const int64_t m = whole->sizes[QT_BLOCK_M], k = whole->sizes[QT_BLOCK_K];
    const int64_t rows = QT_MIN(QT_DIV_UP(part.sizes[QT_M], QT_SUPERBLOCK) * QT_SUPERBLOCK, m);
    if (!whole->sizes[QT_BLOCK_IS_QKV])
        return qt_gated_shape(whole->format, rows, k, part.sizes[QT_EXPERTS]);
    return qt_qkv_shape(whole->format, rows, QT_DIV_UP(whole->sizes[QT_BLOCK_OTHER_M] * rows, m),
                        k);
}

const struct qt_operation qt_block_operation = {
    .name = "block",
    .format_count = QT_FORMAT_COUNT,
    .format_name = format_name,
    .dimensions = {[QT_BLOCK_M] = {"m", .weight = 0.25f},
                   [QT_BLOCK_K] = {"k", .weight = 0.5f},
                   [QT_BLOCK_OTHER_M] = {"other_m", .weight = 0.125f},
                   [QT_BLOCK_IS_QKV] = {"qkv", .weight = 8, .is_flag = true},
                   [QT_BLOCK_EXPERTS] = {"experts", .weight = 2, .is_flag = true}},
    .flaw = flaw,
    .label = label,
    .multiply_adds = multiply_adds,
    .token_share = token_share,
    .peak_of = peak_of,
    .candidate_at = candidate_at,
    .default_variant = default_variant,
    .stored_bytes = qt_block_stored_bytes,
    .input_bytes = qt_block_input_bytes,
    .output_rows = qt_block_output_rows,
    .make_stored = qt_block_make_stored,
    .make_input = qt_block_make_input,
    .reference = qt_block_expected,
    .list_checks = list_checks,
    .sample = sample,
    .reserve = qt_block_reserve,
    .run = qt_block_run,
};
