#include "dispatch/ggml/graph/fusion.h"

#include "dispatch/ggml/graph/swapping.h"

// A view is a node too, so whatever reads a task through one is counted by it.
static void count_readers(const struct qt_host *host, struct ggml_tensor *const *nodes, int count) {
    for (int i = 0; i < count; i++)
        for (size_t s = 0; s < QT_COUNT(nodes[i]->src); s++) {
            struct qt_task *task = nodes[i]->src[s] ? qt_task_of(host, nodes[i]->src[s]) : NULL;
            if (task)
                task->readers++;
        }
}

// A callback may look at any node when its turn has come. Beside a GPU, a scheduler has nodes read
// copies, and writes those between nodes. Without a scheduler, a graph may be part of a larger one.
// QTUNE_RECORD times each product.
void qt_fuse_tasks(struct qt_swap *swap, struct ggml_tensor *const *nodes, int count) {
    const struct qt_backends *backends = &swap->backends;
    struct qt_graph_scratch *scratch = swap->scratch;
    struct qt_graph_view graph = {swap->host,
                                  nodes,
                                  count,
                                  scratch->tasks,
                                  swap->count,
                                  .may_fuse = !backends->has_callback && !backends->has_others &&
                                              !scratch->run.is_timed};
    graph.shows_all_readers = graph.may_fuse && backends->sched;
    if (graph.shows_all_readers)
        count_readers(swap->host, nodes, count);
    qt_let_adapters_fuse(&graph);
    for (struct qt_task *task = graph.tasks; task < graph.tasks + graph.task_count; task++) {
        qt_skip_fused_nodes(swap->host, task);
        if (!task->is_declined)
            continue;
        qt_swap_out(task);
        task->variant = NULL;
        swap->counts.handoffs[qt_operation_index(task->node.shape.operation)][QT_LEFT_TO_HOST]++;
    }
}
