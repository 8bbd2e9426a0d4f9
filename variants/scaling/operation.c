// The descriptor of scaling.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "variants/random/random.h"
#include "variants/revision/revision.h"
#include "variants/scaling/scaling.h"
#include "variants/threads/workspace.h"

static const struct qt_unit_family families[] = {{.name = "scaling"}, {0}};

static struct qt_unit_registry filled;

static void fill(void) {
    qt_fill_unit_registry(&filled, families, QT_CODE(qt_scaling_drive), 1);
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
    const int64_t width = shape->sizes[QT_ROW_WIDTH];
    return width < 1 || width > INT32_MAX ? strcpy(why->text, "no row has that width") : NULL;
}

static struct qt_label label(const struct qt_shape *shape) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "%d %s", (int)shape->sizes[QT_ROW_WIDTH],
             shape->sizes[QT_IS_NORM] ? "norm" : "factors");
    return label;
}

static int64_t output_rows(const struct qt_shape *shape) {
    return shape->sizes[QT_ROW_WIDTH];
}

static double multiply_adds(const struct qt_shape *shape, int64_t n) {
    return (double)n * (double)(output_rows(shape) * (1 + shape->sizes[QT_IS_NORM]));
}

static size_t stored_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    (void)hold;
    return output_rows(shape) * sizeof(float);
}

static size_t input_bytes(const struct qt_shape *shape, int64_t n) {
    return n * (output_rows(shape) + 1) * sizeof(float);
}

static void make_stored(const struct qt_shape *shape, void *unread) {
    memset(unread, 0, stored_bytes(shape, QT_HOLD_NATIVE));
}

static void make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input) {
    (void)one_hot;
    qt_random_activations(&(uint64_t){2}, input, n * (output_rows(shape) + 1));
}

static struct qt_expected reference(const struct qt_operands *operands, int64_t row,
                                    int64_t column) {
    const struct qt_scaling_problem problem = qt_scaling_problem_of(operands);
    return qt_scaling_expected(&problem, column, row);
}

static int list_checks(int format, struct qt_check *checks) {
    (void)format;
    for (int is_norm = 0; is_norm < 2; is_norm++)
        checks[is_norm] = (struct qt_check){qt_scaling_shape(147, is_norm), .n = 5, .threads = 3};
    return 2;
}

static bool reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                    struct qt_workspace *workspace, int threads) {
    (void)variant, (void)shape, (void)n;
    return qt_workspace_reserve(workspace, 0, 0, threads);
}

static void run(const struct qt_candidate *variant, const struct qt_operands *operands,
                struct qt_workspace *workspace, int ith, int nth) {
    (void)workspace;
    const struct qt_scaling_problem problem = qt_scaling_problem_of(operands);
    qt_scaling_drive(qt_unit_variant_of(variant), &problem, ith, nth);
}

const struct qt_operation qt_scaling_operation = {
    .name = "scaling",
    .format_count = 1,
    .format_name = qt_f32_name,
    .dimensions = {[QT_ROW_WIDTH] = {"width", .weight = 0.25f},
                   [QT_IS_NORM] = {"norm", .weight = 4, .is_flag = true}},
    .flaw = flaw,
    .label = label,
    .multiply_adds = multiply_adds,
    .peak_of = qt_f32_peak,
    .candidate_at = candidate_at,
    .default_variant = default_variant,
    .stored_bytes = stored_bytes,
    .input_bytes = input_bytes,
    .output_rows = output_rows,
    .make_stored = make_stored,
    .make_input = make_input,
    .reference = reference,
    .list_checks = list_checks,
    .reserve = reserve,
    .run = run,
};
