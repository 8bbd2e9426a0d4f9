#include "dispatch/ggml/operations/attention/problem.h"

#include <string.h>
#include <strings.h>

// A node's op_params. Sums are fp32, which satisfies any precision. The last only bounds the number
// of cells that a token sees, for backends that list them.
enum { SCALE, MAX_BIAS, SOFTCAP, PRECISION, MOST_CELLS_SEEN, KNOWN_PARAMS };

static float float_param(const int32_t *op_params, int index) {
    float value;
    memcpy(&value, &op_params[index], sizeof value);
    return value;
}

static bool is_type(const struct qt_host *host, int type, const char *name) {
    const char *own = host->ggml.type_name(type);
    return own && !strcasecmp(own, name);
}

static bool sources_match(const struct qt_host *host, struct ggml_context *context) {
    const struct qt_ggml *ggml = &host->ggml;
    const int f16 = qt_cache_formats[QT_CACHE_F16].ggml_type;
    if (!is_type(host, f16, "f16"))
        return false;
    // Older versions want a mask's rows padded to as many as 64.
    struct ggml_tensor *q = ggml->new_tensor_4d(context, host->f32, 8, 3, 2, 1);
    struct ggml_tensor *k = ggml->new_tensor_4d(context, f16, 8, 5, 1, 1);
    struct ggml_tensor *v = ggml->new_tensor_4d(context, f16, 16, 5, 1, 1);
    struct ggml_tensor *mask = ggml->new_tensor_4d(context, f16, 5, 64, 1, 1);
    struct ggml_tensor *sinks = ggml->new_tensor_4d(context, host->f32, 2, 1, 1, 1);
    struct ggml_tensor *rows = ggml->new_tensor_4d(context, host->i32, 5, 1, 1, 1);
    struct ggml_tensor *node =
        ggml->flash_attn_ext_rows ? ggml->flash_attn_ext_rows(context, q, k, v, mask, rows, 2, 3, 5)
                                  : ggml->flash_attn_ext(context, q, k, v, mask, 2, 3, 5);
    if (ggml->flash_attn_ext_add_sinks)
        ggml->flash_attn_ext_add_sinks(node, sinks);
    const struct ggml_tensor *const sources[QT_ATTENTION_SRCS] = {
        q,
        k,
        v,
        mask,
        ggml->flash_attn_ext_add_sinks ? sinks : NULL,
        ggml->flash_attn_ext_rows ? rows : NULL};
    static const int64_t ne[4] = {16, 2, 3, 1};
    return !memcmp((const void *)node->src, (const void *)sources, sizeof sources) &&
           !memcmp(node->ne, ne, sizeof ne) && float_param(node->op_params, SCALE) == 2 &&
           float_param(node->op_params, MAX_BIAS) == 3 &&
           float_param(node->op_params, SOFTCAP) == 5;
}

bool qt_attention_layout_matches(struct qt_host *host) {
    _Alignas(64) char arena[8 << 10];
    struct ggml_context *context =
        host->ggml.flash_attn_ext
            ? host->ggml.init((struct ggml_init_params){sizeof arena, arena, true})
            : NULL;
    if (!context)
        return false;
    const bool matches = sources_match(host, context);
    host->ggml.free(context);
    return matches;
}

// Forks reuse ids, so the name and the blocks must agree too.
int qt_cache_type_of(const struct qt_host *host, const struct ggml_tensor *cache) {
    const int type = qt_cache_type_of_ggml(cache->type);
    return type >= 0 && is_type(host, cache->type, qt_cache_formats[type].name) &&
                   host->ggml.blck_size(cache->type) == qt_cache_formats[type].block &&
                   host->ggml.type_size(cache->type) == (size_t)qt_cache_formats[type].block_bytes
               ? type
               : -1;
}

// A source counts as known only where the probe has seen this ggml put it.
static bool has_only_known_parts(const struct qt_host *host, const struct ggml_tensor *node) {
    return qt_has_only(node, QT_ATTENTION_SRCS, KNOWN_PARAMS) &&
           (!node->src[QT_SRC_SINKS] || host->ggml.flash_attn_ext_add_sinks) &&
           (!node->src[QT_SRC_KV_ROWS] || host->ggml.flash_attn_ext_rows);
}

static bool has_small_sizes(const struct ggml_tensor *tensor) {
    const int64_t *ne = tensor->ne;
    return (ne[0] | ne[1] | ne[2] | ne[3]) <= INT32_MAX;
}

static bool is_whole_output(const struct qt_host *host, const struct ggml_tensor *y) {
    const struct ggml_tensor *q = y->src[QT_SRC_Q];
    return qt_has_float_rows(host, y) && y->ne[0] == y->src[QT_SRC_V]->ne[0] &&
           y->ne[1] == q->ne[2] && y->ne[2] == q->ne[1] && y->ne[3] == q->ne[3] &&
           y->nb[1] == y->ne[0] * y->nb[0] && y->nb[2] == y->ne[1] * y->nb[1] &&
           y->nb[3] == y->ne[2] * y->nb[2];
}

static bool has_fitting_options(const struct qt_host *host, const struct ggml_tensor *node) {
    const struct ggml_tensor *q = node->src[QT_SRC_Q], *mask = node->src[QT_SRC_MASK];
    const struct ggml_tensor *sinks = node->src[QT_SRC_SINKS], *rows = node->src[QT_SRC_KV_ROWS];
    const int64_t columns = rows ? rows->ne[0] : node->src[QT_SRC_K]->ne[1];
    return (!mask || (qt_cache_type_of(host, mask) == QT_CACHE_F16 && has_small_sizes(mask) &&
                      mask->nb[0] == sizeof(uint16_t) && mask->ne[0] >= columns &&
                      mask->ne[1] >= q->ne[1])) &&
           (!sinks || (qt_has_float_rows(host, sinks) && sinks->ne[0] == q->ne[2])) &&
           (!rows ||
            (rows->type == host->i32 && rows->nb[0] == sizeof(int32_t) && rows->ne[1] == q->ne[3]));
}

int qt_attention_format_of(const struct qt_host *host, const struct ggml_tensor *node) {
    const struct ggml_tensor *q = node->src[QT_SRC_Q], *k = node->src[QT_SRC_K];
    const struct ggml_tensor *v = node->src[QT_SRC_V];
    const int k_type = qt_cache_type_of(host, k), v_type = qt_cache_type_of(host, v);
    const bool fits = k_type >= 0 && v_type >= 0 && has_only_known_parts(host, node) &&
                      has_small_sizes(q) && has_small_sizes(k) && has_small_sizes(v) &&
                      qt_has_float_rows(host, q) && q->ne[0] == k->ne[0] && k->ne[1] == v->ne[1] &&
                      k->nb[0] == (size_t)qt_cache_formats[k_type].block_bytes &&
                      v->nb[0] == (size_t)qt_cache_formats[v_type].block_bytes &&
                      is_whole_output(host, node) && has_fitting_options(host, node);
    return fits ? qt_attention_format(k_type, v_type) : -1;
}

static struct qt_attention_cache cache_of(const struct ggml_tensor *t, enum qt_cache_type type) {
    return (struct qt_attention_cache){.data = t->data,
                                       .type = type,
                                       .size = (int)t->ne[0],
                                       .heads = (int)t->ne[2],
                                       .streams = (int)t->ne[3],
                                       .cell_stride = t->nb[1],
                                       .head_stride = t->nb[2],
                                       .stream_stride = t->nb[3]};
}

struct qt_attention_problem qt_attention_problem_at(const struct ggml_tensor *node,
                                                    const int32_t *op_params, int format) {
    const struct ggml_tensor *q = node->src[QT_SRC_Q], *k = node->src[QT_SRC_K];
    const struct ggml_tensor *mask = node->src[QT_SRC_MASK], *sinks = node->src[QT_SRC_SINKS];
    const struct ggml_tensor *rows = node->src[QT_SRC_KV_ROWS];
    struct qt_attention_problem problem = {
        .n = q->ne[1],
        .heads = (int)q->ne[2],
        .streams = (int)q->ne[3],
        .q = q->data,
        .q_token_stride = q->nb[1],
        .q_head_stride = q->nb[2],
        .q_stream_stride = q->nb[3],
        .k = cache_of(k, qt_attention_k_type(format)),
        .v = cache_of(node->src[QT_SRC_V], qt_attention_v_type(format)),
        .cells = k->ne[1],
        .columns = rows ? rows->ne[0] : k->ne[1],
        .kv_rows = rows ? rows->data : NULL,
        .kv_rows_stream_stride = rows ? rows->nb[1] : 0,
        .sinks = sinks ? sinks->data : NULL,
        .scale = float_param(op_params, SCALE),
        .max_bias = float_param(op_params, MAX_BIAS),
        .softcap = float_param(op_params, SOFTCAP),
        .output = node->data,
    };
    if (mask)
        problem.mask = (struct qt_attention_mask){.data = mask->data,
                                                  .heads = (int)mask->ne[2],
                                                  .streams = (int)mask->ne[3],
                                                  .token_stride = mask->nb[1],
                                                  .head_stride = mask->nb[2],
                                                  .stream_stride = mask->nb[3]};
    return problem;
}
