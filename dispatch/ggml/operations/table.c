// Finds the adapters of the table of operations.
#include "dispatch/ggml/operations/adapter.h"
#include "variants/operations.h"

#include <stdlib.h>
#include <string.h>

#define DECLARE(name) extern const struct qt_node_adapter qt_##name##_nodes;
#define LIST(name) &qt_##name##_nodes,

QT_OPERATIONS(DECLARE)

// host->adapters holds indices into this, so its 0 stands for an op that has not been seen.
static const struct qt_node_adapter *const adapters[] = {NULL, NULL, QT_OPERATIONS(LIST)};
enum { NO_ADAPTER = 1, FIRST_ADAPTER };
enum { AGREED = 0x40, FAILED_PROBE = 0x80 }; // beside such an index

static int index_for(const char *op) {
    for (size_t index = FIRST_ADAPTER; op && index < QT_COUNT(adapters); index++)
        for (size_t i = 0; i < QT_COUNT(adapters[index]->ops); i++)
            if (adapters[index]->ops[i] && !strcmp(op, adapters[index]->ops[i]))
                return (int)index;
    return NO_ADAPTER;
}

static int entry_for(struct qt_host *host, int op) {
    if (op < 0 || op >= QT_OP_IDS)
        return NO_ADAPTER;
    int entry = atomic_load_explicit(&host->adapters[op], memory_order_relaxed);
    if (!entry) {
        entry = index_for(host->ggml.op_name(op));
        if (adapters[entry] && adapters[entry]->probe && !adapters[entry]->probe(host))
            entry |= FAILED_PROBE;
        atomic_store_explicit(&host->adapters[op], (uint8_t)entry, memory_order_relaxed);
    }
    return entry;
}

const struct qt_node_adapter *qt_adapter_for(struct qt_host *host,
                                             const struct ggml_tensor *tensor) {
    return adapters[entry_for(host, tensor->op) & ~(AGREED | FAILED_PROBE)];
}

bool qt_describe(struct qt_host *host, const struct qt_node_adapter *adapter,
                 const struct ggml_tensor *tensor, struct qt_node *node) {
    *node = (struct qt_node){.tensor = (struct ggml_tensor *)tensor, .adapter = adapter};
    return !(entry_for(host, tensor->op) & FAILED_PROBE) && adapter->describe(host, tensor, node);
}

// 0 if ggml gave no result, as when the program aborts its graphs.
static int verdict_on_twin(struct qt_host *host, struct ggml_backend *cpu,
                           const struct qt_node *node) {
    enum { ARENA_BYTES = 32 << 10, MOST_TENSORS = 16 };
    const struct qt_ggml *ggml = &host->ggml;
    if (!ggml->new_graph_custom || !ggml->build_forward_expand)
        return FAILED_PROBE;
    void *arena = aligned_alloc(64, ARENA_BYTES);
    struct ggml_context *context =
        arena ? ggml->init((struct ggml_init_params){ARENA_BYTES, arena, false}) : NULL;
    int verdict = 0;
    if (context) {
        struct ggml_tensor *twin = node->adapter->small_twin(host, context, node->tensor);
        struct ggml_cgraph *graph = ggml->new_graph_custom(context, MOST_TENSORS, false);
        ggml->build_forward_expand(graph, twin);
        if (!ggml->backend_graph_compute(cpu, graph))
            verdict = node->adapter->is_right(host, twin) ? AGREED : FAILED_PROBE;
        ggml->free(context);
    }
    free(arena);
    return verdict;
}

bool qt_host_agrees(struct qt_host *host, struct ggml_backend *cpu, const struct qt_node *node) {
    _Atomic uint8_t *entry = &host->adapters[node->tensor->op];
    if (node->adapter->small_twin && !(*entry & (AGREED | FAILED_PROBE)))
        *entry |= verdict_on_twin(host, cpu, node);
    return !node->adapter->small_twin || (*entry & (AGREED | FAILED_PROBE)) == AGREED;
}

void qt_let_adapters_fuse(const struct qt_graph_view *graph) {
    for (size_t index = FIRST_ADAPTER; index < QT_COUNT(adapters); index++)
        if (adapters[index]->fuse)
            adapters[index]->fuse(graph);
}

static bool would_take(struct qt_planner *planner, const struct qt_shape *shape) {
    const struct qt_plan *plan =
        planner ? qt_planner_plan(planner, shape, QT_LIKELIEST_THREADS, 0) : NULL;
    const int threads = plan ? qt_planner_races(planner)->threads : 0;
    return plan && qt_plan_lookup(plan, false, 1, threads) &&
           qt_plan_lookup(plan, false, QT_PROMPT_TOKENS, threads);
}

const char *qt_advice_for(struct qt_host *host, struct ggml_backend_device *cpu,
                          struct ggml_tensor *const *nodes, int count) {
    for (size_t index = FIRST_ADAPTER; index < QT_COUNT(adapters); index++) {
        const struct qt_node_adapter *adapter = adapters[index];
        struct qt_node node;
        int i = 0;
        while (adapter->describe_unfused && i < count &&
               !adapter->describe_unfused(host, nodes[i], &node))
            i++;
        if (adapter->describe_unfused && i < count && (!adapter->probe || adapter->probe(host)) &&
            would_take(qt_host_planner(host, cpu), &node.shape))
            return adapter->fusing_advice;
    }
    return NULL;
}
