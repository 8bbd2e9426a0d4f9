// The convolution's shapes in a model, and its nodes in ggml.
#include "variants/convolution/convolution.h"
#include "tuner/operations/adapter.h"

static void list_targets(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context) {
    static const struct qt_model_convolution common = {8192, 4, .runs = 1}; // Qwen3.5 4B to 35B
    for (int i = 0; i < (!model ? 1 : model->group_count ? model->convolution_count : 0); i++)
        for (int is_join = 0; is_join < 2; is_join++) {
            const struct qt_model_convolution *c = model ? &model->convolutions[i] : &common;
            const struct qt_shape shape = qt_convolution_shape(c->channels, c->taps, is_join);
            if (!qt_convolution_operation.flaw(&shape, &(struct qt_label){""}))
                add((struct qt_target){shape, .runs_per_token = (double)c->runs, .token_share = 1,
                                       .stage = qt_stage_of_extras(options, model)},
                    context);
        }
}

static bool peer_has(const struct qt_peer *peer, int format) {
    (void)format;
    return !peer->info.older_api && peer->ggml.ssm_conv && peer->ggml.concat && peer->ggml.permute;
}

static struct ggml_tensor *new_node(const struct qt_node_builder *builder,
                                    struct ggml_tensor *stored,
                                    const struct qt_operands *operands) {
    const struct qt_ggml *ggml = &builder->peer->ggml;
    const struct qt_convolution_problem problem = qt_convolution_problem_of(operands);
    const struct qt_convolution_job *job = &problem.first;
    struct ggml_tensor *constants = qt_new_floats(builder, ggml->get_data(stored),
                                                  job->taps - problem.is_join, job->channels, 1);
    if (!problem.is_join)
        return ggml->ssm_conv(
            builder->context,
            qt_new_floats(builder, job->windows, job->taps - 1 + job->n, job->channels, 1),
            constants);
    struct ggml_tensor *tokens = qt_new_floats(builder, job->tokens, job->channels, job->n, 1);
    return ggml->concat(builder->context, constants,
                        ggml->permute(builder->context, tokens, 1, 0, 2, 3), 0);
}

const struct qt_tuning_adapter qt_convolution_tuning = {.operation = &qt_convolution_operation,
                                                        .list_targets = list_targets,
                                                        .peer_has = peer_has,
                                                        .new_stored = qt_new_stored_bytes,
                                                        .new_node = new_node};
