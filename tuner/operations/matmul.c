// The matrix products that a model asks for, and their nodes in ggml.
#include "tuner/cli/options.h"
#include "tuner/cli/output.h"
#include "tuner/operations/adapter.h"
#include "variants/matmul/operands.h"

#include <string.h>

static const struct qt_matrix_size common_sizes[] = {{4096, 4096}, {1536, 1536}, {4096, 14336}};

static struct qt_target target_of(const struct qt_model_group *group) {
    const double share = group->experts ? (double)group->experts_used / (double)group->experts : 1;
    return (struct qt_target){
        .shape = qt_matmul_shape(group->format, group->m, group->k, group->experts > 0),
        .weights = group,
        .runs_per_token = (double)group->matrices * share,
        .token_share = share,
        .together = (int)group->experts_used,
        .last_token_only = group->matrices == 1 && (!strcmp(group->name, "output.weight") ||
                                                    !strcmp(group->name, "token_embd.weight"))};
}

static void list_targets(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context) {
    for (int i = 0; model && i < model->group_count; i++)
        add(target_of(&model->groups[i]), context);
    const bool given = options->shape_count;
    for (int i = 0; !model && i < (given ? options->shape_count : (int)QT_COUNT(common_sizes));
         i++) {
        const struct qt_matrix_size size = given ? options->shapes[i] : common_sizes[i];
        // Floats have another peak, and would distort the means over formats unless asked for.
        const int formats = options->given & QT_FLAG_FORMAT ? QT_FORMAT_COUNT : QT_QUANTIZED_COUNT;
        for (int format = 0; format < formats; format++) {
            const struct qt_format *f = &qt_formats[format];
            if (size.k % f->block == 0)
                add((struct qt_target){qt_matmul_shape(format, size.m, size.k, 0),
                                       .runs_per_token = 1, .token_share = 1,
                                       .stage = given ? 0 : i},
                    context);
            else if (qt_is_selected(options, &qt_matmul_operation, format))
                qt_note("%s has no rows of %lld weights: its blocks hold %d", f->name,
                        (long long)size.k, f->block);
        }
    }
}

static bool peer_has(const struct qt_peer *peer, int format) {
    return qt_peer_type(peer, format) >= 0;
}

static struct ggml_tensor *new_stored(const struct qt_node_builder *builder,
                                      const struct qt_shape *shape) {
    return builder->peer->ggml.new_tensor_4d(
        builder->context, qt_peer_type(builder->peer, shape->format), shape->sizes[QT_K],
        shape->sizes[QT_M], QT_MAX(shape->sizes[QT_EXPERTS], 1), 1);
}

// Each node gets activations of its own: products of one tensor may be fused, and quantize it once.
static struct ggml_tensor *new_node(const struct qt_node_builder *builder,
                                    struct ggml_tensor *weights,
                                    const struct qt_operands *operands) {
    const struct qt_ggml *ggml = &builder->peer->ggml;
    const int64_t experts = operands->shape.sizes[QT_EXPERTS], n = operands->n;
    struct ggml_tensor *x =
        ggml->new_tensor_4d(builder->context, GGUF_F32, operands->shape.sizes[QT_K],
                            experts ? 1 : n, experts ? n : 1, 1);
    qt_place(builder, x, operands->input);
    if (!experts)
        return ggml->mul_mat(builder->context, weights, x);
    static int32_t ids[QT_MAX_BATCH * QT_MAX_SAMPLED_EXPERTS];
    for (int64_t i = 0; i < n * experts; i++)
        ids[i] = (int32_t)(i % experts);
    return ggml->mul_mat_id(
        builder->context, weights, x,
        qt_place(builder, ggml->new_tensor_4d(builder->context, GGUF_I32, experts, n, 1, 1), ids));
}

const struct qt_tuning_adapter qt_matmul_tuning = {&qt_matmul_operation, list_targets, peer_has,
                                                   new_stored, new_node};
