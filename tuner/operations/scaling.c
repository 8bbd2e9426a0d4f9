// The rows that a model scales, and their nodes in ggml.
#include "variants/scaling/scaling.h"
#include "tuner/operations/adapter.h"

// The header does not say which kind of norm a model has. One with a gate has RMS norms, as a rule.
static void list_targets(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context) {
    const struct qt_model_group common = {.k = 4096, .experts = 1, .uses[QT_AS_GATE] = 1};
    const struct qt_model_group *gates = model ? NULL : &common;
    for (int i = 0; model && !gates && i < model->group_count; i++)
        if (model->groups[i].uses[QT_AS_GATE])
            gates = &model->groups[i];
    for (int is_norm = 1; gates && is_norm >= !gates->experts; is_norm--)
        add((struct qt_target){qt_scaling_shape(gates->k, is_norm),
                               .runs_per_token = 2 * (double)gates->uses[QT_AS_GATE],
                               .token_share = 1, .stage = qt_stage_of_extras(options, model)},
            context);
}

static bool peer_has(const struct qt_peer *peer, int format) {
    (void)format;
    return peer->ggml.rms_norm && peer->ggml.mul;
}

static struct ggml_tensor *new_node(const struct qt_node_builder *builder,
                                    struct ggml_tensor *stored,
                                    const struct qt_operands *operands) {
    (void)stored;
    const struct qt_ggml *ggml = &builder->peer->ggml;
    const struct qt_scaling_problem p = qt_scaling_problem_of(operands);
    struct ggml_tensor *x = qt_new_floats(builder, p.x, p.width, operands->n, 1);
    return p.factors ? ggml->mul(builder->context, x,
                                 qt_new_floats(builder, p.factors, 1, operands->n, 1))
                     : ggml->rms_norm(builder->context, x, p.epsilon);
}

const struct qt_tuning_adapter qt_scaling_tuning = {.operation = &qt_scaling_operation,
                                                    .list_targets = list_targets,
                                                    .peer_has = peer_has,
                                                    .new_stored = qt_new_stored_bytes,
                                                    .new_node = new_node};
