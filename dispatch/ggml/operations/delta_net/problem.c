#include "dispatch/ggml/operations/delta_net/problem.h"

// Whether it has a vector for each token, and heads and sequences that those of V can share.
static bool spreads_over(const struct ggml_tensor *input, const struct ggml_tensor *v) {
    return input->ne[2] == v->ne[2] && v->ne[1] % input->ne[1] == 0 && v->ne[3] % input->ne[3] == 0;
}

static bool has_own_heads(const struct ggml_tensor *input, const struct ggml_tensor *v) {
    return input->ne[1] == v->ne[1] && input->ne[2] == v->ne[2] && input->ne[3] == v->ne[3];
}

// An older ggml that keeps several snapshots has a larger state, and orders them otherwise.
bool qt_is_delta_problem(const struct qt_host *host, const struct ggml_tensor *node) {
    struct ggml_tensor *const *src = node->src;
    for (int i = 0; i < QT_DELTA_SOURCES; i++)
        if (!src[i] || !qt_has_float_rows(host, src[i]) || qt_is_empty(src[i]))
            return false;
    if (!qt_has_only(node, QT_DELTA_SOURCES, QT_DELTA_SNAPSHOTS + 1))
        return false;
    const struct ggml_tensor *q = src[QT_DELTA_Q], *k = src[QT_DELTA_K], *v = src[QT_DELTA_V];
    const struct ggml_tensor *gates = src[QT_DELTA_GATES], *betas = src[QT_DELTA_BETAS];
    const int64_t size = v->ne[0], heads = v->ne[1], n = v->ne[2], sequences = v->ne[3];
    const int64_t snapshots = QT_MAX(node->op_params[QT_DELTA_SNAPSHOTS], 1);
    return sequences <= INT32_MAX && q->ne[0] == size && spreads_over(q, v) && k->ne[0] == size &&
           spreads_over(k, v) && (gates->ne[0] == 1 || gates->ne[0] == size) &&
           has_own_heads(gates, v) && betas->ne[0] == 1 && has_own_heads(betas, v) &&
           qt_dense_floats(host, src[QT_DELTA_STATE]) == size * size * heads * sequences &&
           qt_dense_floats(host, node) == size * heads * sequences * (n + snapshots * size);
}

static struct qt_delta_input input_of(const struct ggml_tensor *t) {
    return (struct qt_delta_input){t->data,  (int)t->ne[1], (int)t->ne[3],
                                   t->nb[1], t->nb[2],      t->nb[3]};
}

struct qt_delta_problem qt_delta_problem_at(const struct ggml_tensor *node,
                                            const int32_t *op_params) {
    struct ggml_tensor *const *src = node->src;
    const struct ggml_tensor *v = src[QT_DELTA_V];
    return (struct qt_delta_problem){.size = (int)v->ne[0],
                                     .heads = (int)v->ne[1],
                                     .sequences = (int)v->ne[3],
                                     .n = v->ne[2],
                                     .has_channel_gates = src[QT_DELTA_GATES]->ne[0] > 1,
                                     .q = input_of(src[QT_DELTA_Q]),
                                     .k = input_of(src[QT_DELTA_K]),
                                     .v = input_of(v),
                                     .gates = input_of(src[QT_DELTA_GATES]),
                                     .betas = input_of(src[QT_DELTA_BETAS]),
                                     .state = src[QT_DELTA_STATE]->data,
                                     .output = node->data,
                                     .new_states = (float *)node->data +
                                                   v->ne[0] * v->ne[1] * v->ne[2] * v->ne[3],
                                     .snapshots = QT_MAX(op_params[QT_DELTA_SNAPSHOTS], 1)};
}
