// The descriptor of the matrix product.
#include "kernels/unpack.h"
#include "variants/matmul/operands.h"
#include "variants/matmul/parameters.h"
#include "variants/matmul/peak.h"
#include "variants/matmul/schedule.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

_Static_assert((int)QT_FORMAT_COUNT <= QT_MAX_FORMATS, "raise QT_MAX_FORMATS");
_Static_assert((int)QT_NATIVE == QT_HOLD_NATIVE && (int)QT_PACKED == QT_HOLD_PACKED &&
                   (int)QT_EXPANDED == QT_HOLD_EXPANDED,
               "a layout converts to the hold of the same name");

static const char *format_name(int format) {
    return qt_formats[format].name;
}

static const char *flaw(const struct qt_shape *shape, struct qt_label *why) {
    const struct qt_format *format = &qt_formats[shape->format];
    const int64_t m = shape->sizes[QT_M], k = shape->sizes[QT_K];
    if (m < 1 || m > INT32_MAX)
        snprintf(why->text, sizeof why->text, "a matrix cannot have %" PRId64 " rows", m);
    else if (k < 1 || k > QT_MAX_DEPTH || k % format->block)
        snprintf(why->text, sizeof why->text, "%s cannot have rows of %" PRId64 " weights",
                 format->name, k);
    else
        return NULL;
    return why->text;
}

static struct qt_label label(const struct qt_shape *shape) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%" PRId64 "x%" PRId64 "%s", shape->sizes[QT_M],
             shape->sizes[QT_K], shape->sizes[QT_EXPERTS] ? " experts" : "");
    return label;
}

static double multiply_adds(const struct qt_shape *shape, int64_t n) {
    return (double)qt_matmul_output_rows(shape) * (double)shape->sizes[QT_K] * (double)n;
}

// A shape does not say how many experts a token uses. One in 16 is common.
static double token_share(const struct qt_shape *shape) {
    return shape->sizes[QT_EXPERTS] ? 1.0 / 16 : 1;
}

static bool blas_takes(const struct qt_shape *shape) {
    return !shape->sizes[QT_EXPERTS];
}

static const struct qt_peak *peak_of(int format) {
    static const struct qt_peak int8 = {"int8", qt_matmul_peak_loop},
                                bf16 = {"bf16", qt_bf16_peak_loop},
                                fp32 = {"fp32", qt_fp32_peak_loop};
    return !qt_formats[format].is_float ? &int8 : format == QT_BF16 ? &bf16 : &fp32;
}

static struct qt_candidate handoffs[] = {
    {QT_HANDOFF_VECDOT, .is_handoff = true, .hold = QT_HOLD_NATIVE},
    {QT_HANDOFF_HOST, .is_handoff = true, .hold = QT_HOLD_HOST},
};

static void hand_off_every_format(void) {
    for (size_t i = 0; i < QT_COUNT(handoffs); i++)
        memset(handoffs[i].formats, true, QT_FORMAT_COUNT);
}

static const struct qt_candidate *candidate_at(int index) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int handoff = index - qt_matmul_variant_count();
    if (handoff < 0)
        return &qt_matmul_variant_at(index)->candidate;
    pthread_once(&once, hand_off_every_format);
    return (size_t)handoff < QT_COUNT(handoffs) ? &handoffs[handoff] : NULL;
}

// The variant that splits k around the same kernel, if there is one.
static const struct qt_matmul_variant *splitting_k(const struct qt_matmul_variant *whole,
                                                   int format) {
    const struct qt_matmul_variant *variant;
    for (int i = 0; (variant = qt_matmul_variant_at(i)); i++)
        if (variant->depth && variant->layout == whole->layout &&
            variant->kernels[format].multiply == whole->kernels[format].multiply)
            return variant;
    return whole;
}

static const struct qt_candidate *default_variant(const struct qt_shape *shape, enum qt_hold hold,
                                                  int64_t n, uint32_t allowed, bool has_host) {
    const struct qt_matmul_variant *variant =
        qt_matmul_default_variant(shape->format, (enum qt_layout)hold, n, allowed, has_host);
    if (variant && !variant->depth && n == 1 && qt_matmul_has_few_rows(shape))
        variant = splitting_k(variant, shape->format);
    return variant ? &variant->candidate : NULL;
}

static enum qt_hold default_hold(const struct qt_shape *shape, uint32_t allowed) {
    return (enum qt_hold)qt_matmul_default_layout(shape->format, allowed);
}

// Only the order of the guesses matters. A grid format gains most, as it loses its table lookups.
static double pack_saving(const struct qt_shape *shape) {
    const double seconds_per_byte = qt_formats[shape->format].grid ? 5e-11 : 1e-11;
    return seconds_per_byte * (double)qt_matmul_stored_bytes(shape, QT_HOLD_NATIVE);
}

static size_t share_start(const struct qt_shape *shape, int ith, int nth) {
    const int64_t m = shape->sizes[QT_M], tile = QT_DIV_UP(m, QT_TILE_ROWS) * ith / nth;
    return (size_t)QT_MIN(tile * QT_TILE_ROWS, m) * qt_row_bytes(shape->format, shape->sizes[QT_K]);
}

static bool can_unpack(const struct qt_shape *shape, enum qt_hold hold) {
    return hold == QT_HOLD_PACKED && qt_can_unpack(shape->format);
}

static void unpack(const struct qt_shape *shape, const void *pack, void *native) {
    qt_unpack(shape->format, pack, shape->sizes[QT_M], shape->sizes[QT_K], native);
}

// Rows and columns are ragged for every size of tile.
static int list_checks(int format, struct qt_check *checks) {
    const struct qt_check all[] = {
        {qt_matmul_shape(format, 70, 2304, 0), .n = 1, .threads = 2},
        {qt_matmul_shape(format, 19, 2304, 0), .n = 7, .threads = 3},
        {qt_matmul_shape(format, 37, 3 * QT_MAX(qt_formats[format].block, 15), 0), .n = 35,
         .threads = 1},
        {qt_matmul_shape(format, 17, 256, 3), .n = 3, .threads = 2},
        {qt_matmul_shape(format, 5, 256, 0), .n = 256, .threads = 1, .one_hot = true},
    };
    memcpy(checks, all, sizeof all);
    return QT_COUNT(all);
}

static struct qt_shape sample(const struct qt_shape *whole, int together, int64_t elements,
                              int threads) {
    // With fewer rows, quantizing the activations or sharing out the work would weigh too much.
    enum { LEAST_ROWS = 1024, LEAST_ROWS_PER_THREAD = 128, MOST_WEIGHTS_FOR_THAT = 32 << 20 };
    // A sample keeps the matrix's remainder by this, which decides whether ggml repacks it.
    enum { ROW_STEP = 64 };
    const int64_t m = whole->sizes[QT_M], k = whole->sizes[QT_K];
    const int64_t least =
        QT_MIN(QT_MAX(LEAST_ROWS, LEAST_ROWS_PER_THREAD * threads), MOST_WEIGHTS_FOR_THAT / k);
    const int64_t wanted = QT_MAX(QT_MAX(elements / k, least) / ROW_STEP, 1) * ROW_STEP;
    const int64_t rows = QT_MIN(m, wanted + m % ROW_STEP);
    // Of large experts two are enough to show what it costs to go from one to the next.
    const int64_t room = QT_MIN(QT_MAX(wanted / rows, 2), QT_MAX_SAMPLED_EXPERTS);
    const int64_t experts = whole->sizes[QT_EXPERTS] ? QT_MAX(QT_MIN(together, room), 1) : 0;
    return qt_matmul_shape(whole->format, rows, k, experts);
}

static bool reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                    struct qt_workspace *workspace, int threads) {
    (void)n;
    return qt_matmul_reserve(workspace, qt_matmul_variant_of(variant), shape->format,
                             shape->sizes[QT_K], threads);
}

const struct qt_operation qt_matmul_operation = {
    .name = "matmul",
    .format_count = QT_FORMAT_COUNT,
    .format_name = format_name,
    .dimensions = {[QT_M] = {"m", .weight = 0.25f},
                   [QT_K] = {"k", .weight = 0.5f},
                   [QT_EXPERTS] = {"experts", .weight = 1, .is_flag = true}},
    .flaw = flaw,
    .label = label,
    .multiply_adds = multiply_adds,
    .token_share = token_share,
    .blas_takes = blas_takes,
    .peak_of = peak_of,
    .candidate_at = candidate_at,
    .default_variant = default_variant,
    .parameters = qt_matmul_parameters,
    .ggml_has_amx_for = qt_matmul_ggml_has_amx_for,
    .default_hold = default_hold,
    .pack_saving = pack_saving,
    .pack = qt_matmul_pack,
    .share_start = share_start,
    .can_unpack = can_unpack,
    .unpack = unpack,
    .stored_bytes = qt_matmul_stored_bytes,
    .input_bytes = qt_matmul_input_bytes,
    .output_rows = qt_matmul_output_rows,
    .make_stored = qt_matmul_make_stored,
    .make_input = qt_matmul_make_input,
    .reference = qt_matmul_expected,
    .list_checks = list_checks,
    .sample = sample,
    .reserve = reserve,
    .run = qt_matmul_run_on,
};
