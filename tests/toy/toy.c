// A toy operation: it adds a bias to every column. This file and one row of the table of operations
// are all that it needs to be verified, tuned, stored, shown and dispatched.
#include "dispatch/ggml/operations/adapter.h"
#include "tuner/operations/adapter.h"
#include "variants/random/random.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

extern const struct qt_operation qt_toy_operation;

static struct qt_shape shape_of(int64_t length) {
    return (struct qt_shape){&qt_toy_operation, 0, {length}};
}

// The descriptor

static const struct qt_candidate candidates[] = {
    {"bias/portable/forward", "1", .formats = {true}},
    {"bias/portable/backward", "1", .formats = {true}},
    {QT_HANDOFF_HOST, .is_handoff = true, .formats = {true}},
};

static const char *format_name(int format) {
    (void)format;
    return "FLOAT";
}

static const char *flaw(const struct qt_shape *shape, struct qt_label *why) {
    return shape->sizes[0] < 1 ? strcpy(why->text, "a bias cannot be empty") : NULL;
}

static struct qt_label label(const struct qt_shape *shape) {
    struct qt_label label;
    snprintf(label.text, sizeof label.text, "of %d", (int)shape->sizes[0]);
    return label;
}

static double multiply_adds(const struct qt_shape *shape, int64_t n) {
    return (double)(shape->sizes[0] * n);
}

static int64_t peak_loop(uint32_t allowed) {
    enum { ADDITIONS = 100000 };
    volatile float sum = (float)allowed;
    for (int i = 0; i < ADDITIONS; i++)
        sum = sum + 1;
    return ADDITIONS;
}

static const struct qt_candidate *candidate_at(int index) {
    return (size_t)index < QT_COUNT(candidates) ? &candidates[index] : NULL;
}

static const struct qt_candidate *default_variant(const struct qt_shape *shape, enum qt_hold hold,
                                                  int64_t n, uint32_t allowed, bool has_host) {
    (void)shape, (void)hold, (void)n, (void)allowed, (void)has_host;
    return &candidates[0];
}

static size_t input_bytes(const struct qt_shape *shape, int64_t n) {
    return (size_t)(shape->sizes[0] * n) * sizeof(float);
}

static size_t stored_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    (void)hold;
    return input_bytes(shape, 1);
}

static int64_t output_rows(const struct qt_shape *shape) {
    return shape->sizes[0];
}

static void make_stored(const struct qt_shape *shape, void *bias) {
    qt_random_activations(&(uint64_t){1}, bias, shape->sizes[0]);
}

static void make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input) {
    (void)one_hot;
    qt_random_activations(&(uint64_t){2}, input, shape->sizes[0] * n);
}

static struct qt_expected reference(const struct qt_operands *operands, int64_t row,
                                    int64_t column) {
    const float *bias = operands->stored, *x = operands->input;
    const double sum = (double)bias[row] + x[column * operands->shape.sizes[0] + row];
    return (struct qt_expected){sum, fabs(sum) * 0x1p-24};
}

static int list_checks(int format, struct qt_check *checks) {
    (void)format;
    checks[0] = (struct qt_check){shape_of(37), .n = 3, .threads = 2};
    return 1;
}

static bool reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                    struct qt_workspace *workspace, int threads) {
    (void)variant, (void)shape, (void)n, (void)workspace, (void)threads;
    return true;
}

static void run(const struct qt_candidate *variant, const struct qt_operands *operands,
                struct qt_workspace *workspace, int ith, int nth) {
    (void)workspace;
    const int64_t length = operands->shape.sizes[0];
    const float *bias = operands->stored, *x = operands->input;
    for (int64_t column = ith; column < operands->n; column += nth)
        for (int64_t i = 0; i < length; i++) {
            const int64_t row = variant == &candidates[0] ? i : length - 1 - i;
            operands->output[column * length + row] = x[column * length + row] + bias[row];
        }
}

static const struct qt_peak *peak_of(int format) {
    static const struct qt_peak peak = {"scalar", peak_loop};
    (void)format;
    return &peak;
}

const struct qt_operation qt_toy_operation = {
    .name = "toy",
    .format_count = 1,
    .format_name = format_name,
    .dimensions = {{"length", 1}},
    .flaw = flaw,
    .label = label,
    .multiply_adds = multiply_adds,
    .peak_of = peak_of,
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

// The tuner's adapter

static void list_targets(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context) {
    (void)options, (void)model;
    add((struct qt_target){shape_of(4096), .runs_per_token = 1, .token_share = 1}, context);
}

static bool peer_has(const struct qt_peer *peer, int format) {
    (void)peer, (void)format;
    return true;
}

static struct ggml_tensor *new_stored(const struct qt_node_builder *builder,
                                      const struct qt_shape *shape) {
    return builder->peer->ggml.new_tensor_4d(builder->context, GGUF_F32, shape->sizes[0], 1, 1, 1);
}

static struct ggml_tensor *new_node(const struct qt_node_builder *builder, struct ggml_tensor *bias,
                                    const struct qt_operands *operands) {
    const struct qt_ggml *ggml = &builder->peer->ggml;
    struct ggml_tensor *x = ggml->new_tensor_4d(builder->context, GGUF_F32,
                                                operands->shape.sizes[0], operands->n, 1, 1);
    return ggml->add(builder->context, qt_place(builder, x, operands->input), bias);
}

const struct qt_tuning_adapter qt_toy_tuning = {.operation = &qt_toy_operation,
                                                .list_targets = list_targets,
                                                .peer_has = peer_has,
                                                .new_stored = new_stored,
                                                .new_node = new_node};

// The hook's adapter

static bool is_matrix(const struct qt_host *host, const struct ggml_tensor *tensor, int64_t length,
                      int64_t n) {
    return qt_has_float_rows(host, tensor) && tensor->ne[0] == length && tensor->ne[1] == n &&
           tensor->ne[2] * tensor->ne[3] == 1 && tensor->nb[1] == length * sizeof(float);
}

static bool describe(struct qt_host *host, const struct ggml_tensor *sum, struct qt_node *node) {
    const int64_t length = sum->ne[0];
    node->shape = shape_of(length);
    node->n = sum->ne[1];
    return !sum->view_src && is_matrix(host, sum->src[0], length, node->n) &&
           is_matrix(host, sum->src[1], length, 1);
}

static struct qt_operands operands_of(const struct qt_node *node) {
    const struct ggml_tensor *sum = node->tensor;
    return (struct qt_operands){node->shape, node->n, .stored = sum->src[1]->data,
                                .input = sum->src[0]->data, .output = sum->data};
}

static bool reserve_for(const struct qt_task *task) {
    (void)task;
    return true;
}

static void compute(const struct qt_task *task, int ith, int nth) {
    const struct qt_operands operands = operands_of(&task->node);
    run(task->variant, &operands, NULL, ith, nth);
}

static struct qt_expected expected(const struct qt_task *task, const int64_t at[4]) {
    const struct qt_operands operands = operands_of(&task->node);
    return reference(&operands, at[0], at[1]);
}

const struct qt_node_adapter qt_toy_nodes = {.operation = &qt_toy_operation,
                                             .ops = {"ADD"},
                                             .describe = describe,
                                             .reserve = reserve_for,
                                             .compute = compute,
                                             .expected = expected};
