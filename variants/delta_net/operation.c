// The descriptor of the gated delta rule.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "variants/delta_net/operands.h"
#include "variants/revision/revision.h"

// Fewer tokens do not repay transposing the state.
enum { LEAST_CHUNKED = 5, MOST_HEADS = 1 << 16 };

enum { RECURRENT, CHUNKED };
static const struct qt_unit_family families[] = {
    [RECURRENT] = {"delta-recurrent", .max_n = 32},
    [CHUNKED] = {"delta-chunked", "c16", .min_n = 2, .setting = 16},
    {"delta-chunked", "c8", .min_n = 16, .setting = 8},
    {"delta-chunked", "c32", .min_n = 32, .setting = 32},
    {0},
};

static struct qt_unit_registry filled;

static void fill(void) {
    qt_fill_unit_registry(&filled, families, QT_CODE(qt_delta_drive), 1);
}

static const struct qt_unit_registry *registry(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill);
    return &filled;
}

static const struct qt_candidate *candidate_at(int index) {
    return qt_unit_candidate_at(registry(), index);
}

static const struct qt_candidate *default_variant(const struct qt_shape *shape, enum qt_hold hold,
                                                  int64_t n, uint32_t allowed, bool has_host) {
    (void)shape;
    const struct qt_unit_family *family = &families[n < LEAST_CHUNKED ? RECURRENT : CHUNKED];
    return hold == QT_HOLD_NATIVE ? qt_unit_default(registry(), family, allowed, has_host) : NULL;
}

static const char *flaw(const struct qt_shape *shape, struct qt_label *why) {
    const int64_t size = shape->sizes[QT_DELTA_SIZE], heads = shape->sizes[QT_DELTA_HEADS];
    if (size < 1 || size > QT_DELTA_MAX_SIZE || size % QT_DELTA_GRAIN)
        snprintf(why->text, sizeof why->text, "a head's size must be a multiple of %d, up to %d",
                 QT_DELTA_GRAIN, QT_DELTA_MAX_SIZE);
    else if (heads < 1 || heads > MOST_HEADS)
        snprintf(why->text, sizeof why->text, "there must be 1 to %d heads", MOST_HEADS);
    else
        return NULL;
    return why->text;
}

static struct qt_label label(const struct qt_shape *shape) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%d/%d%s", (int)shape->sizes[QT_DELTA_SIZE],
             (int)shape->sizes[QT_DELTA_HEADS],
             shape->sizes[QT_DELTA_CHANNEL_GATES] ? " channel gates" : "");
    return label;
}

static int64_t output_rows(const struct qt_shape *shape) {
    return shape->sizes[QT_DELTA_SIZE] * shape->sizes[QT_DELTA_HEADS];
}

static int64_t state_columns(const struct qt_shape *shape) {
    return shape->sizes[QT_DELTA_SIZE];
}

// The state meets the key and the query, and is updated.
static double multiply_adds(const struct qt_shape *shape, int64_t n) {
    return 3.0 * (double)n * (double)(output_rows(shape) * state_columns(shape));
}

static struct qt_expected reference(const struct qt_operands *operands, int64_t row,
                                    int64_t column) {
    const struct qt_delta_problem problem = qt_delta_problem_of(operands);
    return qt_delta_expected(&problem, column * output_rows(&operands->shape) + row);
}

// The reference goes through all tokens for each output, so these are small.
static int list_checks(int format, struct qt_check *checks) {
    (void)format;
    const struct qt_check all[] = {
        {qt_delta_shape(64, 2, false), .n = 1, .threads = 3},
        {qt_delta_shape(32, 2, false), .n = 35, .threads = 2},
        {qt_delta_shape(32, 1, true), .n = 19, .threads = 1},
        {qt_delta_shape(32, 1, false), .n = 32, .threads = 1, .one_hot = true},
    };
    memcpy(checks, all, sizeof all);
    return QT_COUNT(all);
}

static bool reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                    struct qt_workspace *workspace, int threads) {
    (void)variant, (void)shape, (void)n;
    return qt_delta_reserve(workspace, threads);
}

static void run(const struct qt_candidate *variant, const struct qt_operands *operands,
                struct qt_workspace *workspace, int ith, int nth) {
    const struct qt_delta_problem problem = qt_delta_problem_of(operands);
    qt_delta_drive(qt_unit_variant_of(variant), &problem, workspace, ith, nth);
}

const struct qt_operation qt_delta_net_operation = {
    .name = "delta_net",
    .format_count = 1,
    .format_name = qt_f32_name,
    .dimensions = {[QT_DELTA_SIZE] = {"size", .weight = 1},
                   [QT_DELTA_HEADS] = {"heads", .weight = 0.25f},
                   [QT_DELTA_CHANNEL_GATES] = {"channel_gates", .weight = 0.5f, .is_flag = true}},
    .flaw = flaw,
    .label = label,
    .multiply_adds = multiply_adds,
    .peak_of = qt_f32_peak,
    .candidate_at = candidate_at,
    .default_variant = default_variant,
    .stored_bytes = qt_delta_stored_bytes,
    .input_bytes = qt_delta_input_bytes,
    .output_rows = output_rows,
    .extra_columns = state_columns,
    .make_stored = qt_delta_make_stored,
    .make_input = qt_delta_make_input,
    .reference = reference,
    .list_checks = list_checks,
    .reserve = reserve,
    .run = run,
};
