#include "dispatch/ggml/graph/lookups.h"

#include "dispatch/ggml/graph/swapping.h"
#include "dispatch/ggml/graph/weights.h"
#include "kernels/unpack.h"

#include <math.h>
#include <string.h>

enum { FIRST_NODES = 8 };

static void read_row(const struct qt_lookup *lookup, int64_t row, int64_t k, float *out) {
    struct qt_weight *weight = lookup->weight;
    const enum qt_format_id format = weight->tensor.plan->shape.format;
    if (qt_weight_awaits_packing(weight, QT_HOLD_PACKED)) {
        lookup->to_float(weight->blocks + row * qt_row_bytes(format, k), out, k);
        return;
    }
    for (int64_t first = 0; first < k; first += QT_SUPERBLOCK) {
        _Alignas(16) uint8_t blocks[2 * QT_SUPERBLOCK];
        const int64_t count = QT_MIN(k - first, QT_SUPERBLOCK);
        qt_unpack_row(format, weight->pack, k, row, first, count, blocks);
        lookup->to_float(blocks, out + first, count);
    }
}

// A row that the table lacks, at which ggml would abort, reads as NaN.
static void look_up(struct ggml_tensor *node, int ith, int nth, void *lookup) {
    const struct ggml_tensor *table = node->src[0], *ids = node->src[1];
    for (int64_t i = ids->ne[0] * ith / nth; i < ids->ne[0] * (ith + 1) / nth; i++) {
        const int32_t row = *(const int32_t *)((const char *)ids->data + i * ids->nb[0]);
        float *out = (float *)qt_row_at(node, i, 0, 0);
        if (row >= 0 && row < table->ne[1])
            read_row(lookup, row, table->ne[0], out);
        else
            for (int64_t j = 0; j < table->ne[0]; j++)
                out[j] = NAN;
    }
}

static bool is_plain_lookup(struct qt_host *host, const struct ggml_tensor *node) {
    static const int32_t none[GGML_OP_PARAMS];
    const struct ggml_tensor *table = node->src[0], *ids = node->src[1];
    return !strcmp(host->ggml.op_name(node->op), "GET_ROWS") && !node->src[2] &&
           !memcmp(node->op_params, none, sizeof none) && !table->view_src &&
           table->ne[2] * table->ne[3] == 1 && ids->type == host->i32 &&
           ids->ne[1] * ids->ne[2] * ids->ne[3] == 1 && qt_has_float_rows(host, node);
}

static bool is_read_from_pack(const struct qt_weight *weight) {
    return weight->pack && weight->tensor.plan->hold == QT_HOLD_PACKED &&
           qt_can_unpack(weight->tensor.plan->shape.format);
}

void qt_swap_lookup_in(struct qt_lookup *lookup, struct qt_host *host,
                       struct ggml_tensor *const *nodes, int count) {
    int i = 0;
    while (i < QT_MIN(count, FIRST_NODES) && !is_plain_lookup(host, nodes[i]))
        i++;
    struct qt_weight *weight =
        i < QT_MIN(count, FIRST_NODES) ? qt_weight_acquire(host, nodes[i]->src[0]) : NULL;
    if (!weight)
        return;
    struct ggml_tensor *node = nodes[i];
    *lookup = (struct qt_lookup){node, node->op, weight,
                                 host->ggml.get_type_traits(node->src[0]->type)->to_float};
    if (is_read_from_pack(weight) && lookup->to_float)
        qt_make_custom(host, node, look_up, lookup);
    else
        qt_swap_lookup_out(lookup);
}

void qt_swap_lookup_out(struct qt_lookup *lookup) {
    if (!lookup->node)
        return;
    if (lookup->node->op != lookup->op) {
        lookup->node->op = lookup->op;
        memset(lookup->node->op_params, 0, sizeof lookup->node->op_params);
    }
    lookup->node = NULL;
    qt_weight_release(lookup->weight);
}
