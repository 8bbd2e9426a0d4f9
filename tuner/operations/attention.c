// The shapes of attention that a model asks for, and their nodes in ggml.
#include "tuner/cli/options.h"
#include "tuner/cli/output.h"
#include "tuner/operations/adapter.h"
#include "variants/attention/planning.h"

#include <stdlib.h>
#include <string.h>

enum { SHALLOW = 512, USUAL_CONTEXT = 4096, DEEP = 8192 };

// Those of Llama 3 8B, Qwen2.5 1.5B, and SmolLM2 1.7B and 360M.
static const struct qt_model_attention common_shapes[] = {
    {128, 128, 32, 8, .layers = 1},
    {128, 128, 12, 2, .layers = 1},
    {64, 64, 32, 32, .layers = 1},
    {64, 64, 15, 5, .layers = 1},
};

// A model's context fills from empty, so it is also raced while shallow.
static struct qt_numbers depths_of(const struct qt_options *options, bool of_model,
                                   const struct qt_model_attention *attention) {
    struct qt_numbers wanted = options->contexts, depths = {0};
    if (!wanted.count)
        qt_numbers_add(&wanted,
                       of_model ? (int)QT_MIN(attention->context ?: DEEP, USUAL_CONTEXT) : DEEP);
    if (of_model ? wanted.at[0] > 2 * SHALLOW : !options->contexts.count)
        qt_numbers_add(&wanted, SHALLOW);
    for (int i = 0; i < wanted.count; i++)
        qt_numbers_add(&depths,
                       (int)qt_planned_depth(QT_MIN(wanted.at[i], attention->window ?: INT32_MAX)));
    return depths;
}

static void list_shape(const struct qt_options *options, bool of_model,
                       const struct qt_model_attention *attention, int stage, qt_add_target_fn *add,
                       void *context) {
    const int f16 = qt_attention_format(QT_CACHE_F16, QT_CACHE_F16);
    const int q8_0 = qt_attention_format(QT_CACHE_Q8_0, QT_CACHE_Q8_0);
    const bool named = options->given & QT_FLAG_CACHE_TYPE ||
                       (options->given & QT_FLAG_OPERATION && options->given & QT_FLAG_FORMAT);
    const bool asked_for =
        options->given & (QT_FLAG_OPERATION | QT_FLAG_CACHE_TYPE | QT_FLAG_CONTEXT);
    const struct qt_numbers depths = depths_of(options, of_model, attention);
    for (int format = 0; format < QT_ATTENTION_FORMAT_COUNT; format++) {
        if (named ? !qt_is_selected(options, &qt_attention_operation, format)
                  : format != f16 && (of_model || format != q8_0))
            continue;
        for (int i = 0; i < depths.count; i++) {
            const struct qt_shape shape =
                qt_attention_shape(format, attention->k_size, attention->v_size, attention->heads,
                                   attention->kv_heads, depths.at[i]);
            struct qt_label flaw;
            if (!qt_attention_operation.flaw(&shape, &flaw))
                add((struct qt_target){shape,
                                       .runs_per_token = (double)attention->layers / depths.count,
                                       .token_share = 1,
                                       .stage = asked_for ? 0 : QT_MAX(stage, format != f16)},
                    context);
            else if (named && !i)
                qt_note("attention with a cache of %s is left to llama.cpp: %s",
                        qt_format_name(&shape), flaw.text);
        }
    }
}

static void list_targets(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context) {
    for (int i = 0; model && model->group_count && i < model->attention_count; i++)
        list_shape(options, true, &model->attention[i], 0, add, context);
    for (size_t i = 0; !model && i < QT_COUNT(common_shapes); i++)
        list_shape(options, false, &common_shapes[i], i ? 2 : 0, add, context);
}

// The peer's id for a type, or -1. Every ggml with flash attention has the three float types.
static int type_in(const struct qt_peer *peer, enum qt_cache_type type) {
    const struct qt_cache_format *format = &qt_cache_formats[type];
    return qt_is_quantized(type) ? qt_peer_type(peer, format->weight_format) : format->ggml_type;
}

static bool peer_has(const struct qt_peer *peer, int format) {
    return peer->ggml.flash_attn_ext && peer->ggml.permute &&
           type_in(peer, qt_attention_k_type(format)) >= 0 &&
           type_in(peer, qt_attention_v_type(format)) >= 0;
}

// llama.cpp keeps the heads of a token or a cell together, and gives the node a permuted view.
static struct ggml_tensor *by_head(const struct qt_node_builder *builder, int type, int64_t size,
                                   int64_t heads, int64_t count, const void *address) {
    const struct qt_ggml *ggml = &builder->peer->ggml;
    struct ggml_tensor *tensor = ggml->new_tensor_4d(builder->context, type, size, heads, count, 1);
    return ggml->permute(builder->context, qt_place(builder, tensor, address), 0, 2, 1, 3);
}

// Some versions of ggml want the mask's rows padded, and may read the padding.
static struct ggml_tensor *padded_mask(const struct qt_node_builder *builder,
                                       const struct qt_attention_problem *p) {
    enum { PADDING = 64 };
    static struct {
        uint16_t *halves;
        int64_t n, columns;
    } last;
    const int64_t rows = QT_DIV_UP(p->n, PADDING) * PADDING;
    if (last.n != p->n || last.columns != p->columns) {
        last.halves = qt_need(reallocarray(last.halves, rows * p->columns, sizeof *last.halves));
        last.n = p->n;
        last.columns = p->columns;
        memcpy(last.halves, p->mask.data, p->n * p->mask.token_stride);
        for (int64_t i = p->n * p->columns; i < rows * p->columns; i++)
            last.halves[i] = QT_MASKED;
    }
    return qt_place(
        builder,
        builder->peer->ggml.new_tensor_4d(builder->context, GGUF_F16, p->columns, rows, 1, 1),
        last.halves);
}

static struct ggml_tensor *new_node(const struct qt_node_builder *builder,
                                    struct ggml_tensor *stored,
                                    const struct qt_operands *operands) {
    const struct qt_peer *peer = builder->peer;
    struct qt_operands in_ggml = *operands;
    in_ggml.stored = peer->ggml.get_data(stored);
    const struct qt_attention_problem p = qt_attention_problem_of(&in_ggml);
    return peer->ggml.flash_attn_ext(
        builder->context, by_head(builder, GGUF_F32, p.k.size, p.heads, p.n, p.q),
        by_head(builder, type_in(peer, p.k.type), p.k.size, p.k.heads, p.cells, p.k.data),
        by_head(builder, type_in(peer, p.v.type), p.v.size, p.v.heads, p.cells, p.v.data),
        padded_mask(builder, &p), p.scale, 0, 0);
}

const struct qt_tuning_adapter qt_attention_tuning = {.operation = &qt_attention_operation,
                                                      .list_targets = list_targets,
                                                      .peer_has = peer_has,
                                                      .new_stored = qt_new_stored_bytes,
                                                      .new_node = new_node};
