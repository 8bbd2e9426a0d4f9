// The delta rule's shapes in a model, and its node in ggml.
#include "tuner/cli/options.h"
#include "tuner/operations/adapter.h"
#include "variants/delta_net/operands.h"

#include <setjmp.h>

static void list_targets(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context) {
    static const struct qt_model_delta_net common = {128, 32, .layers = 1}; // Qwen3.5 4B to 35B
    for (int i = 0; i < (!model ? 1 : model->group_count ? model->delta_net_count : 0); i++) {
        const struct qt_model_delta_net *layers = model ? &model->delta_nets[i] : &common;
        const struct qt_shape shape =
            qt_delta_shape(layers->size, layers->heads, layers->has_channel_gates);
        if (!qt_delta_net_operation.flaw(&shape, &(struct qt_label){""}))
            add((struct qt_target){shape, .runs_per_token = (double)layers->layers,
                                   .token_share = 1, .stage = qt_stage_of_extras(options, model)},
                context);
    }
}

static bool peer_has(const struct qt_peer *peer, int format) {
    (void)format;
    return peer->ggml.gated_delta_net && peer->ggml.set_abort_callback;
}

static struct ggml_tensor *new_input(const struct qt_node_builder *builder,
                                     const struct qt_delta_problem *p,
                                     const struct qt_delta_input *input) {
    return qt_new_floats(builder, input->data, (int64_t)(input->head_stride / sizeof(float)),
                         p->heads, p->n);
}

static struct ggml_tensor *with_state(const struct qt_node_builder *builder,
                                      const struct qt_delta_problem *p, struct ggml_tensor *state) {
    return builder->peer->ggml.gated_delta_net(
        builder->context, new_input(builder, p, &p->q), new_input(builder, p, &p->k),
        new_input(builder, p, &p->v), new_input(builder, p, &p->gates),
        new_input(builder, p, &p->betas), state, p->snapshots);
}

static jmp_buf refusal;

static void refuse(const char *message) {
    (void)message;
    longjmp(refusal, 1);
}

// Some versions of ggml want the state in three dimensions and others in one. Nothing but a failed
// assertion tells which.
static struct ggml_tensor *try_square_state(const struct qt_node_builder *builder,
                                            const struct qt_delta_problem *p) {
    builder->peer->ggml.set_abort_callback(refuse);
    struct ggml_tensor *volatile node = NULL;
    if (!setjmp(refusal))
        node = with_state(builder, p, qt_new_floats(builder, p->state, p->size, p->size, p->heads));
    builder->peer->ggml.set_abort_callback(NULL);
    return node;
}

static struct ggml_tensor *new_node(const struct qt_node_builder *builder,
                                    struct ggml_tensor *stored,
                                    const struct qt_operands *operands) {
    struct qt_delta_problem p = qt_delta_problem_of(operands);
    p.state = builder->peer->ggml.get_data(stored);
    return try_square_state(builder, &p)
               ?: with_state(
                      builder, &p,
                      qt_new_floats(builder, p.state, (int64_t)qt_delta_state_floats(&p), 1, 1));
}

const struct qt_tuning_adapter qt_delta_net_tuning = {.operation = &qt_delta_net_operation,
                                                      .list_targets = list_targets,
                                                      .peer_has = peer_has,
                                                      .new_stored = qt_new_stored_bytes,
                                                      .new_node = new_node};
