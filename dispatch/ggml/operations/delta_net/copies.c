#include "dispatch/ggml/operations/delta_net/copies.h"

#include "dispatch/ggml/host/names.h"
#include "dispatch/ggml/operations/delta_net/problem.h"

enum { GATHER, STORE };     // a task's skipped nodes
enum { MOST_LAYERS = 256 }; // further ones keep their copies
enum { FARTHEST = 256 };    // nodes between the gather and the task

// A tensor, or a run of its bytes, and how many nodes may look at that.
struct watch {
    const struct ggml_tensor *tensor;
    const char *begin, *end;
    int expected, found;
};

struct layer {
    struct qt_task *task;
    struct ggml_tensor *nodes[2];
    struct watch watches[2];
};

static bool is_op(const struct qt_host *host, const struct ggml_tensor *tensor, const char *name) {
    return qt_is_named(host->ggml.op_name(tensor->op), name);
}

static size_t state_bytes(const struct qt_task *task) {
    return qt_extent(task->run->host, task->node.tensor->src[QT_DELTA_STATE]);
}

static bool touches(const struct qt_host *host, const struct ggml_tensor *tensor, const char *begin,
                    const char *end) {
    const char *data = tensor->data;
    return !qt_is_empty(tensor) &&
           (!data || (data < end && begin < data + qt_extent(host, tensor)));
}

// The run of the cache's rows that a gather reads, or NULL if they are scattered. The program has
// set the ids before it computes the graph.
static const char *gathered_rows(const struct qt_host *host, const struct ggml_tensor *gather) {
    const struct ggml_tensor *cache = gather->src[0], *ids = gather->src[1];
    const int32_t *id = ids->data;
    const int64_t rows = gather->ne[1];
    if (!id || ids->type != host->i32 || ids->nb[0] != sizeof *id ||
        (ids->view_src ?: ids)->op != host->none ||
        !((ids->view_src ?: ids)->flags & GGML_FLAG_INPUT) || !cache->data ||
        qt_dense_floats(host, cache) != cache->ne[0] * cache->ne[1] ||
        qt_dense_floats(host, gather) != cache->ne[0] * rows || id[0] < 0 ||
        id[0] > cache->ne[1] - rows)
        return NULL;
    for (int64_t row = 1; row < rows; row++)
        if (id[row] != id[0] + row)
            return NULL;
    return qt_row_at(cache, id[0], 0, 0);
}

// The task's state must be all of a gather, through views, and the cache must stay as it is.
static void find_gather(const struct qt_graph_view *graph, struct layer *layer) {
    const struct qt_host *host = graph->host;
    const struct qt_task *task = layer->task;
    struct ggml_tensor *state = task->node.tensor->src[QT_DELTA_STATE], *gather = state;
    int readers = 1;
    for (; gather->view_src && !qt_writes(host, gather) && gather->src[0]; gather = gather->src[0])
        readers++;
    if (!is_op(host, gather, "GET_ROWS") || !qt_has_only(gather, 2, 0) ||
        !qt_is_intermediate(graph, gather) || gather->data != state->data ||
        qt_extent(host, gather) != state_bytes(task) ||
        (gather->flags ^ task->node.tensor->flags) & GGML_FLAG_COMPUTE)
        return;
    const char *rows = gathered_rows(host, gather);
    int at = task->position;
    for (; rows && at >= 0 && task->position - at < FARTHEST && graph->nodes[at] != gather; at--)
        if (touches(host, graph->nodes[at], rows, rows + state_bytes(task)) &&
            qt_writes(host, graph->nodes[at]))
            return;
    if (!rows || at < 0 || graph->nodes[at] != gather)
        return;
    layer->nodes[GATHER] = gather;
    layer->watches[GATHER] =
        (struct watch){gather, gather->data, (char *)gather->data + state_bytes(task), readers, 0};
}

// The next node that does anything must copy all of the new state, to where the task reads nothing.
static void find_store(const struct qt_graph_view *graph, struct layer *layer) {
    const struct qt_host *host = graph->host;
    const struct qt_task *task = layer->task;
    const struct ggml_tensor *y = task->node.tensor;
    int at = task->position + 1;
    while (at < graph->node_count && !qt_writes(host, graph->nodes[at]))
        at++;
    struct ggml_tensor *store = at < graph->node_count ? graph->nodes[at] : NULL;
    if (!store || !is_op(host, store, "CPY") || !qt_is_intermediate(graph, y) ||
        task->op_params[QT_DELTA_SNAPSHOTS] > 1 || (store->flags ^ y->flags) & GGML_FLAG_COMPUTE)
        return;
    const char *end = (char *)y->data + qt_extent(host, y), *begin = end - state_bytes(task);
    const int64_t floats = (int64_t)(state_bytes(task) / sizeof(float));
    if (store->src[0]->src[0] != y || store->src[0]->data != begin ||
        qt_dense_floats(host, store->src[0]) != floats || qt_dense_floats(host, store) != floats ||
        qt_overlap(host, store, y))
        return;
    for (int i = 0; i < QT_DELTA_SOURCES; i++)
        if (qt_overlap(host, store, y->src[i]))
            return;
    layer->nodes[STORE] = store;
    layer->watches[STORE] = (struct watch){y, begin, end, .expected = 2};
}

// A view looks at its own bytes, and any other node at those of its source.
static void note_reader(const struct qt_host *host, const struct ggml_tensor *node,
                        const struct ggml_tensor *source, struct watch *watch) {
    const bool is_view = !qt_writes(host, node);
    if (touches(host, is_view ? node : source, watch->begin, watch->end))
        watch->found += is_view && node->flags & ~GGML_FLAG_COMPUTE ? 2 : 1;
}

static void count_readers(const struct qt_graph_view *graph, struct layer *layers, int count,
                          int gather_op) {
    for (struct ggml_tensor *const *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++)
        for (size_t s = 0; s < QT_COUNT((*node)->src); s++) {
            const struct ggml_tensor *source = (*node)->src[s];
            const struct ggml_tensor *owner =
                source && source->view_src ? source->view_src : source;
            const bool is_gather = owner && owner->op == gather_op;
            if (!is_gather &&
                !(owner && owner->op == graph->host->custom && owner->src[QT_DELTA_STATE]))
                continue;
            for (struct layer *layer = layers; layer < layers + count; layer++)
                if (layer->watches[is_gather ? GATHER : STORE].tensor == owner)
                    note_reader(graph->host, *node, source,
                                &layer->watches[is_gather ? GATHER : STORE]);
        }
}

// A head may be updated in place, but not into another head's rows.
static void skip(const struct qt_host *host, struct layer *layer) {
    for (int i = GATHER; i <= STORE; i++)
        if (layer->watches[i].found != layer->watches[i].expected)
            layer->nodes[i] = NULL;
    const struct ggml_tensor *store = layer->nodes[STORE];
    const char *rows = layer->nodes[GATHER] ? gathered_rows(host, layer->nodes[GATHER]) : NULL;
    if (rows && store && store->data != rows &&
        touches(host, store, rows, rows + state_bytes(layer->task)))
        rows = NULL;
    layer->task->skipped[GATHER] =
        (struct qt_skipped){rows ? layer->nodes[GATHER] : NULL, .data = rows};
    layer->task->skipped[STORE].node = layer->nodes[STORE];
}

// QTUNE_CHECK needs the old state beside the new one.
void qt_skip_state_copies(const struct qt_graph_view *graph) {
    struct layer layers[MOST_LAYERS];
    int count = 0, gather_op = -1;
    for (struct qt_task *task = graph->tasks;
         task < graph->tasks + graph->task_count && count < MOST_LAYERS; task++) {
        if (!task->variant || task->node.adapter != &qt_delta_net_nodes || task->run->check_samples)
            continue;
        struct layer *layer = &layers[count++];
        *layer = (struct layer){.task = task};
        find_gather(graph, layer);
        find_store(graph, layer);
        gather_op = layer->nodes[GATHER] ? layer->nodes[GATHER]->op : gather_op;
    }
    if (count)
        count_readers(graph, layers, count, gather_op);
    for (int i = 0; i < count; i++)
        skip(graph->host, &layers[i]);
}

void qt_point_at_cache(const struct qt_task *task, struct qt_delta_problem *problem) {
    if (task->skipped[GATHER].node)
        problem->state = task->skipped[GATHER].data;
    if (task->skipped[STORE].node)
        problem->new_states = task->skipped[STORE].node->data;
}
