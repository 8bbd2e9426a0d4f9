// The descriptor of attention.
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "variants/attention/operands.h"
#include "variants/attention/registry.h"

_Static_assert((int)QT_ATTENTION_FORMAT_COUNT <= QT_MAX_FORMATS, "raise QT_MAX_FORMATS");

static char format_names[QT_ATTENTION_FORMAT_COUNT][16];

static void name_formats(void) {
    for (int format = 0; format < QT_ATTENTION_FORMAT_COUNT; format++) {
        const enum qt_cache_type k = qt_attention_k_type(format), v = qt_attention_v_type(format);
        snprintf(format_names[format], sizeof format_names[format], "%s%s%s",
                 qt_cache_formats[k].name, k == v ? "" : "/",
                 k == v ? "" : qt_cache_formats[v].name);
    }
}

static const char *format_name(int format) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, name_formats);
    return format_names[format];
}

static const char *flaw(const struct qt_shape *shape, struct qt_label *why) {
    for (int i = 0; i <= QT_CACHE_DEPTH; i++) {
        if (shape->sizes[i] < 1 || shape->sizes[i] > INT32_MAX) {
            snprintf(why->text, sizeof why->text, "%s cannot be %" PRId64,
                     qt_attention_operation.dimensions[i].name, shape->sizes[i]);
            return why->text;
        }
    }
    const struct qt_attention_problem problem = qt_attention_layout(shape, 1);
    const char *text = qt_attention_flaw(&problem);
    if (!text)
        return NULL;
    snprintf(why->text, sizeof why->text, "%s", text);
    return why->text;
}

// "128/32/8 depth 8192", or "576:512/16/1 depth 512" if V's head size is not K's.
static struct qt_label label(const struct qt_shape *shape) {
    const int64_t *sizes = shape->sizes;
    char v_size[16] = "";
    if (sizes[QT_V_SIZE] != sizes[QT_K_SIZE])
        snprintf(v_size, sizeof v_size, ":%d", (int)sizes[QT_V_SIZE]);
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%d%s/%d/%d depth %d", (int)sizes[QT_K_SIZE], v_size,
             (int)sizes[QT_HEADS], (int)sizes[QT_KV_HEADS], (int)sizes[QT_CACHE_DEPTH]);
    return label;
}

static double multiply_adds(const struct qt_shape *shape, int64_t n) {
    const int64_t *sizes = shape->sizes;
    const double depth = (double)sizes[QT_CACHE_DEPTH], causal = QT_MIN((double)n, depth);
    const double seen = causal * (depth - (causal - 1) / 2) + ((double)n - causal);
    return seen * (double)(sizes[QT_HEADS] * (sizes[QT_K_SIZE] + sizes[QT_V_SIZE]));
}

static int64_t output_rows(const struct qt_shape *shape) {
    return shape->sizes[QT_HEADS] * shape->sizes[QT_V_SIZE];
}

static struct qt_expected reference(const struct qt_operands *operands, int64_t row,
                                    int64_t column) {
    const struct qt_attention_problem problem = qt_attention_problem_of(operands);
    return qt_attention_expected(&problem, column * output_rows(&operands->shape) + row);
}

// The reference goes over a token's cells once for each output, so these are small. The kernels of
// K and of V do not depend on each other, and a pair of different types gets only the first check.
static int list_checks(int format, struct qt_check *checks) {
    const bool is_pair = qt_attention_k_type(format) != qt_attention_v_type(format);
    const int ragged = qt_is_quantized(qt_attention_k_type(format)) ? 96 : 72;
    const struct qt_check all[] = {
        {qt_attention_shape(format, 64, 32, 3, 1, 19), .n = 2, .threads = 2},
        {qt_attention_shape(format, 32, 32, 4, 2, 530), .n = 1, .threads = 3},
        {qt_attention_shape(format, ragged, ragged, 1, 1, 70), .n = 5, .threads = 1},
        {qt_attention_shape(format, 32, 32, 2, 1, 21), .n = 27, .threads = 2},
        {qt_attention_shape(format, 32, 128, 2, 2, 20), .n = 20, .threads = 1, .one_hot = true},
    };
    const int count = is_pair ? 1 : QT_COUNT(all);
    memcpy(checks, all, count * sizeof all[0]);
    return count;
}

// Beyond some depth, the time is in proportion to it.
static struct qt_shape sample(const struct qt_shape *whole, int together, int64_t elements,
                              int threads) {
    enum { STEP = 256, LEAST_DEPTH = 1024 };
    (void)together;
    const int64_t *sizes = whole->sizes;
    const int64_t wanted = elements / (sizes[QT_KV_HEADS] * (sizes[QT_K_SIZE] + sizes[QT_V_SIZE]));
    const int64_t least = QT_MAX(LEAST_DEPTH, (int64_t)threads * QT_TILE_CELLS);
    struct qt_shape part = *whole;
    part.sizes[QT_CACHE_DEPTH] =
        QT_MIN(sizes[QT_CACHE_DEPTH], QT_DIV_UP(QT_MAX(wanted, least), STEP) * STEP);
    return part;
}

static bool reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                    struct qt_workspace *workspace, int threads) {
    const struct qt_attention_problem problem = qt_attention_layout(shape, n);
    return qt_attention_reserve(workspace, qt_attention_variant_of(variant), &problem, threads);
}

static void run(const struct qt_candidate *variant, const struct qt_operands *operands,
                struct qt_workspace *workspace, int ith, int nth) {
    const struct qt_attention_problem problem = qt_attention_problem_of(operands);
    qt_attention_run(qt_attention_variant_of(variant), &problem, workspace, ith, nth);
}

// The numbers of heads weigh most, as their ratio decides between the families of variants.
static const struct qt_peak *peak_of(int format) {
    static const struct qt_peak peak = {"fp32", qt_attention_peak_loop};
    (void)format;
    return &peak;
}

const struct qt_operation qt_attention_operation = {
    .name = "attention",
    .reads_kv_cache = true,
    .format_count = QT_ATTENTION_FORMAT_COUNT,
    .format_name = format_name,
    .dimensions = {[QT_K_SIZE] = {"k_size", .weight = 0.25f},
                   [QT_V_SIZE] = {"v_size", .weight = 0.25f},
                   [QT_HEADS] = {"heads", .weight = 1},
                   [QT_KV_HEADS] = {"kv_heads", .weight = 1},
                   [QT_CACHE_DEPTH] = {"depth", .weight = 0.125f}},
    .flaw = flaw,
    .label = label,
    .multiply_adds = multiply_adds,
    .peak_of = peak_of,
    .candidate_at = qt_attention_candidate_at,
    .default_variant = qt_attention_default_variant,
    .stored_bytes = qt_attention_stored_bytes,
    .input_bytes = qt_attention_input_bytes,
    .output_rows = output_rows,
    .make_stored = qt_attention_make_stored,
    .make_input = qt_attention_make_input,
    .reference = reference,
    .list_checks = list_checks,
    .sample = sample,
    .reserve = reserve,
    .run = run,
};
