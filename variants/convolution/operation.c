// The descriptor of the convolution.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "variants/convolution/convolution.h"
#include "variants/random/random.h"
#include "variants/revision/revision.h"

static const struct qt_unit_family families[] = {{.name = "convolution"}, {0}};

static struct qt_unit_registry filled;

static void fill(void) {
    qt_fill_unit_registry(&filled, families, QT_CODE(qt_convolution_drive), 1);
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
    (void)shape, (void)n;
    return hold == QT_HOLD_NATIVE ? qt_unit_default(registry(), families, allowed, has_host) : NULL;
}

static const char *flaw(const struct qt_shape *shape, struct qt_label *why) {
    if (shape->sizes[QT_TAPS] < 2 || shape->sizes[QT_TAPS] > QT_MAX_TAPS)
        snprintf(why->text, sizeof why->text, "there must be 2 to %d taps", QT_MAX_TAPS);
    else if (shape->sizes[QT_CHANNELS] < 1 || shape->sizes[QT_CHANNELS] > INT32_MAX)
        snprintf(why->text, sizeof why->text, "there must be 1 to %d channels", INT32_MAX);
    else
        return NULL;
    return why->text;
}

static struct qt_label label(const struct qt_shape *shape) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%dx%d %s", (int)shape->sizes[QT_CHANNELS],
             (int)shape->sizes[QT_TAPS], shape->sizes[QT_IS_JOIN] ? "join" : "filter");
    return label;
}

// A join takes about as long as the filter after it, and so counts as much.
static double multiply_adds(const struct qt_shape *shape, int64_t n) {
    return (double)n * (double)(shape->sizes[QT_CHANNELS] * shape->sizes[QT_TAPS]);
}

static int64_t output_rows(const struct qt_shape *shape) {
    return shape->sizes[QT_CHANNELS];
}

static int64_t extra_columns(const struct qt_shape *shape) {
    return shape->sizes[QT_IS_JOIN] ? shape->sizes[QT_TAPS] - 1 : 0;
}

static size_t stored_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    (void)hold;
    return output_rows(shape) * (extra_columns(shape) ?: shape->sizes[QT_TAPS]) * sizeof(float);
}

static size_t input_bytes(const struct qt_shape *shape, int64_t n) {
    const int64_t earlier = shape->sizes[QT_IS_JOIN] ? 0 : shape->sizes[QT_TAPS] - 1;
    return output_rows(shape) * (earlier + n) * sizeof(float);
}

static void make_stored(const struct qt_shape *shape, void *constants) {
    qt_random_activations(&(uint64_t){1}, constants,
                          (int64_t)(stored_bytes(shape, QT_HOLD_NATIVE) / sizeof(float)));
}

static void make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input) {
    (void)one_hot;
    qt_random_activations(&(uint64_t){2}, input, (int64_t)(input_bytes(shape, n) / sizeof(float)));
}

static struct qt_expected reference(const struct qt_operands *operands, int64_t row,
                                    int64_t column) {
    const struct qt_convolution_problem problem = qt_convolution_problem_of(operands);
    const int64_t index = column * problem.first.channels + row;
    const int64_t length = problem.first.taps - 1 + operands->n;
    return problem.is_join ? qt_convolution_expected(&problem, 0, index / length, index % length)
                           : qt_convolution_expected(&problem, 0, row, column);
}

static int list_checks(int format, struct qt_check *checks) {
    (void)format;
    const struct qt_check all[] = {
        {qt_convolution_shape(147, 4, true), .n = 1, .threads = 2},
        {qt_convolution_shape(147, 3, true), .n = 53, .threads = 3},
        {qt_convolution_shape(147, 4, false), .n = 1, .threads = 2},
        {qt_convolution_shape(147, 3, false), .n = 53, .threads = 3},
    };
    memcpy(checks, all, sizeof all);
    return QT_COUNT(all);
}

static bool reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                    struct qt_workspace *workspace, int threads) {
    (void)variant, (void)shape, (void)n;
    return qt_workspace_reserve(workspace, 0, 0, threads);
}

static void run(const struct qt_candidate *variant, const struct qt_operands *operands,
                struct qt_workspace *workspace, int ith, int nth) {
    const struct qt_convolution_problem problem = qt_convolution_problem_of(operands);
    qt_convolution_drive(qt_unit_variant_of(variant), &problem, workspace, ith, nth);
}

const struct qt_operation qt_convolution_operation = {
    .name = "convolution",
    .format_count = 1,
    .format_name = qt_f32_name,
    .dimensions = {[QT_CHANNELS] = {"channels", .weight = 0.25f},
                   [QT_TAPS] = {"taps", .weight = 0.5f},
                   [QT_IS_JOIN] = {"join", .weight = 4, .is_flag = true}},
    .flaw = flaw,
    .label = label,
    .multiply_adds = multiply_adds,
    .peak_of = qt_f32_peak,
    .candidate_at = candidate_at,
    .default_variant = default_variant,
    .stored_bytes = stored_bytes,
    .input_bytes = input_bytes,
    .output_rows = output_rows,
    .extra_columns = extra_columns,
    .make_stored = make_stored,
    .make_input = make_input,
    .reference = reference,
    .list_checks = list_checks,
    .reserve = reserve,
    .run = run,
};
