// This runs for every token. It reads each node once, allocates nothing, and keeps nothing from
// one graph to the next but the table of weights.
#include "dispatch/ggml/graph/graph.h"

#include "dispatch/ggml/graph/blas.h"
#include "dispatch/ggml/graph/census.h"
#include "dispatch/ggml/graph/fusion.h"
#include "dispatch/ggml/graph/readers.h"
#include "dispatch/ggml/graph/record.h"
#include "dispatch/ggml/graph/swapping.h"
#include "dispatch/ggml/graph/weights.h"
#include "dispatch/ggml/process/process.h"
#include "kernels/format.h"

// A callback may compute a graph of its own, and ggml's entry points may call one another.
static _Thread_local struct qt_swap *current;

// The adapter of the operation whose business a node is, or NULL.
static const struct qt_node_adapter *adapter_of(struct qt_host *host,
                                                const struct ggml_tensor *tensor) {
    const struct qt_node_adapter *adapter = qt_adapter_for(host, tensor);
    return adapter && (!adapter->concerns || adapter->concerns(host, tensor)) ? adapter : NULL;
}

static void count_handoff(struct qt_swap *swap, const struct qt_node_adapter *adapter,
                          enum qt_handoff reason) {
    swap->counts.handoffs[qt_operation_index(adapter->operation)][reason]++;
}

static bool add_task(struct qt_swap *swap, const struct qt_node *node, int position) {
    if (!swap->scratch)
        swap->scratch = qt_graph_scratch_take();
    if (!swap->scratch || !qt_graph_scratch_reserve_tasks(swap->scratch, swap->count + 1))
        return false;
    swap->scratch->tasks[swap->count++] =
        (struct qt_task){.node = *node, .position = position, .run = &swap->scratch->run};
    return true;
}

// A graph that the scheduler has yet to split has no assignments. Custom ops then go to the CPU,
// which is right unless a GPU might have had them.
static bool is_on_cpu(const struct qt_swap *swap, struct ggml_tensor *tensor) {
    const struct qt_backends *backends = &swap->backends;
    if (!backends->cpu || !backends->sched || !(backends->blas || backends->has_others))
        return backends->cpu;
    const struct ggml_backend *assigned =
        swap->host->ggml.backend_sched_get_tensor_backend(backends->sched, tensor);
    return assigned ? assigned == backends->cpu : !backends->has_others;
}

// Returns whether the graph writes to a quantized weight, whose pack is then dropped.
static bool drops_pack(struct qt_host *host, const struct ggml_tensor *tensor) {
    const int format = tensor->type == host->f32 ? QT_F32 : qt_host_format(host, tensor->type);
    if (format < 0 || qt_formats[format].is_float)
        return false;
    const struct ggml_backend_buffer *buffer = qt_weight_buffer(host, tensor);
    if (!buffer || !qt_writes(host, tensor))
        return false;
    qt_weights_forget(buffer, NULL, SIZE_MAX);
    return true;
}

// Nodes without rows are listed too, so that their weights compete for packs with the others.
static void list_tasks(struct qt_swap *swap, struct ggml_tensor **nodes, int count) {
    struct qt_host *host = swap->host;
    bool writes_weights = false;
    for (int i = 0; i < count; i++) {
        struct ggml_tensor *tensor = nodes[i];
        const struct qt_node_adapter *adapter = adapter_of(host, tensor);
        if (!adapter) {
            writes_weights |= drops_pack(host, tensor);
            continue;
        }
        struct qt_node node;
        enum qt_handoff reason;
        if (swap->backends.has_lost_callback)
            reason = QT_LEFT_FOR_CALLBACK;
        else if (!is_on_cpu(swap, tensor))
            reason = QT_LEFT_ON_OTHER_BACKEND;
        else if (!qt_describe(host, adapter, tensor, &node) ||
                 (swap->computing && !qt_host_agrees(host, swap->backends.cpu, &node)))
            reason = QT_LEFT_UNSUPPORTED;
        else if (!add_task(swap, &node, i))
            reason = QT_LEFT_WITHOUT_MEMORY;
        else
            continue;
        if (!qt_is_empty(tensor))
            count_handoff(swap, adapter, reason);
    }
    while (writes_weights && swap->count)
        count_handoff(swap, swap->scratch->tasks[--swap->count].node.adapter, QT_LEFT_UNSUPPORTED);
}

// Sets the task's variant, or counts why it has none.
static void choose(struct qt_swap *swap, struct ggml_backend_device *cpu, struct qt_task *task) {
    const struct qt_node *node = &task->node;
    struct qt_weight *weight = task->weight;
    const struct qt_plan *plan = weight ? weight->tensor.plan
                                 : qt_has_weights(node->shape.operation)
                                     ? NULL
                                     : qt_plan_for(swap->host, cpu, node);
    if (!plan || plan->hold == QT_HOLD_HOST) {
        count_handoff(swap, node->adapter, weight ? QT_LEFT_TO_HOST : QT_LEFT_WITHOUT_MEMORY);
        return;
    }
    task->variant = qt_plan_lookup(plan, weight && weight->pack, node->n, task->run->threads);
    if (weight && qt_stock_uses_blas(swap->host, swap->backends.blas, node)) {
        const struct qt_choice choice =
            qt_plan_explain(plan, weight->pack, node->n, task->run->threads, NULL);
        if (choice.stand_in && choice.stand_in != choice.candidate)
            task->variant = choice.stand_in->is_handoff ? NULL : choice.stand_in;
    }
    if (weight && qt_process_settings()->log >= 2)
        qt_weights_log_choice(task, task->run->threads);
    if (!task->variant) {
        count_handoff(swap, node->adapter, weight ? QT_LEFT_FOR_VECDOT : QT_LEFT_TO_HOST);
    } else if (!qt_graph_scratch_reserve(swap->scratch, task)) {
        count_handoff(swap, node->adapter, QT_LEFT_WITHOUT_MEMORY);
        task->variant = NULL;
    } else {
        task->awaits_packing = weight && qt_weight_awaits_packing(weight, task->variant->hold);
    }
}

// Whether a task's weight meets the very inputs that the one before it met, as Q, K and V do.
static bool has_same_inputs(const struct qt_host *host, struct ggml_tensor **nodes,
                            const struct qt_task *before, const struct qt_task *task) {
    if (!before || !before->weight || !task->weight)
        return false;
    struct ggml_tensor *const *first = before->node.tensor->src;
    struct ggml_tensor *const *next = task->node.tensor->src;
    if (first[1] != next[1] || first[2] != next[2] || first[0]->ne[2] != next[0]->ne[2] ||
        first[0]->ne[3] != next[0]->ne[3])
        return false;
    for (int i = before->position; i < task->position; i++)
        if (qt_may_change(host, nodes[i], next[1]) ||
            (next[2] && qt_may_change(host, nodes[i], next[2])))
            return false;
    return true;
}

// Where stock would have repacked the weight, BLAS is no rival: it was not even timed.
static bool beats_blas(struct qt_swap *swap, const struct qt_node *node) {
    struct qt_host *host = swap->host;
    struct ggml_backend *cpu = swap->backends.cpu;
    const struct qt_plan *plan = qt_plan_for(host, host->ggml.backend_get_device(cpu), node);
    if (!plan || plan->hold == QT_HOLD_HOST)
        return false;
    const struct qt_choice choice =
        qt_plan_explain(plan, true, node->n, qt_expected_threads(cpu), NULL);
    if (qt_is_repackable(host, node))
        return choice.basis != QT_BASIS_DEFAULT || !choice.candidate->is_handoff;
    return choice.stand_in && !choice.leaves_to_blas;
}

// BLAS reads the original of a weight whose prompts are left to it.
static bool others_read(void *context, const struct qt_node *node) {
    struct qt_swap *swap = context;
    const struct qt_backends *backends = &swap->backends;
    struct qt_node prompt = *node;
    prompt.n = QT_PROMPT_TOKENS;
    return backends->has_others ||
           (backends->blas && qt_blas_takes(&node->shape) && !beats_blas(swap, &prompt));
}

static void swap_tasks_in(struct qt_swap *swap, struct ggml_cgraph *graph) {
    struct qt_host *host = swap->host;
    const struct qt_backends backends = swap->backends;
    struct ggml_tensor **nodes = host->ggml.graph_nodes(graph);
    struct qt_graph_scratch *scratch = swap->scratch;
    struct qt_task *const tasks = scratch->tasks, *const end = tasks + swap->count;
    struct ggml_backend_device *cpu = host->ggml.backend_get_device(backends.cpu);
    scratch->run.host = host;
    scratch->run.threads = scratch->run.threads_seen = qt_expected_threads(backends.cpu);
    // QTUNE_CHECK reads the originals.
    const bool may_erase = backends.shows_every_read && !qt_process_check_samples();
    qt_weights_acquire(host, cpu, tasks, swap->count,
                       &(struct qt_arrival){nodes, host->ggml.graph_n_nodes(graph),
                                            scratch->run.threads, may_erase, others_read, swap});
    scratch->run.note_bytes = 0;
    scratch->run.check_samples = qt_process_check_samples();
    scratch->run.is_timed = *qt_process_settings()->record;

    const struct qt_task *before = NULL;
    for (struct qt_task *task = tasks; task < end; task++) {
        if (!qt_is_empty(task->node.tensor))
            choose(swap, cpu, task);
        if (!task->variant)
            continue;
        if (!task->node.adapter->keeps_scratch) {
            // A callback may change any tensor between two nodes.
            scratch->last_tag +=
                backends.has_callback || !has_same_inputs(host, nodes, before, task);
            before = task;
        }
        task->input_tag = scratch->last_tag;
    }
    qt_chain_unwritten_packs(tasks, swap->count);
    for (struct qt_task *task = tasks; task < end; task++)
        if (task->variant)
            qt_swap_in(host, task);
}

void qt_swap_to_compute(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                        struct ggml_cgraph *graph) {
    if (current)
        return;
    current = swap;
    swap->computing = true;
    swap->host = host;
    swap->backends = backends;
    qt_process_engage();
    struct ggml_tensor **nodes = host->ggml.graph_nodes(graph);
    list_tasks(swap, nodes, host->ggml.graph_n_nodes(graph));
    if (swap->count)
        swap_tasks_in(swap, graph);
    const int count = host->ggml.graph_n_nodes(graph);
    if (backends.cpu && !backends.has_others && !backends.has_callback &&
        !backends.has_lost_callback)
        qt_swap_lookup_in(&swap->lookup, host, nodes, count);
    qt_restore_for_graph(host, nodes, count, swap->lookup.node);
    if (swap->count)
        qt_fuse_tasks(swap, nodes, count);
}

// Beside a GPU this would also keep large batches from being offloaded.
void qt_swap_to_allocate(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                         struct ggml_cgraph *graph) {
    if (current || !backends.blas || backends.has_others || backends.has_callback)
        return;
    swap->host = host;
    swap->backends = backends;
    struct ggml_tensor **nodes = host->ggml.graph_nodes(graph);
    for (int i = 0, count = host->ggml.graph_n_nodes(graph); i < count; i++) {
        struct qt_node node;
        const struct qt_node_adapter *adapter = adapter_of(host, nodes[i]);
        if (adapter && qt_has_weights(adapter->operation) &&
            host->ggml.backend_supports_op(backends.blas, nodes[i]) &&
            host->ggml.backend_buffer_is_host(qt_weight_buffer(host, nodes[i]->src[0])) &&
            qt_describe(host, adapter, nodes[i], &node) && beats_blas(swap, &node))
            add_task(swap, &node, i);
    }
    for (int i = 0; i < swap->count; i++)
        qt_swap_in(host, &swap->scratch->tasks[i]);
}

// Beside a GPU it is not known yet which nodes will be the CPU's.
void qt_pack_for_graph(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                       struct ggml_cgraph *graph) {
    if (current || backends.has_others)
        return;
    swap->host = host;
    swap->backends = backends;
    swap->backends.sched = NULL; // to ask it about a node would enter that in its tables
    struct qt_arrival arrival = {host->ggml.graph_nodes(graph),
                                 host->ggml.graph_n_nodes(graph),
                                 qt_expected_threads(backends.cpu),
                                 false,
                                 others_read,
                                 swap};
    list_tasks(swap, host->ggml.graph_nodes(graph), arrival.node_count);
    if (swap->count)
        qt_weights_pack_ahead(host, host->ggml.backend_get_device(backends.cpu),
                              swap->scratch->tasks, swap->count, arrival);
}

static void count_taken(struct qt_swap *swap, const struct qt_operation *operation,
                        const struct qt_candidate *variant) {
    swap->counts.taken[qt_operation_index(operation)]++;
    if (*qt_process_settings()->stats)
        qt_count_variant(operation, variant);
}

static void finish_tasks(struct qt_swap *swap) {
    struct qt_graph_scratch *scratch = swap->scratch;
    for (const struct qt_task *task = scratch->tasks; task < scratch->tasks + swap->count; task++) {
        qt_count_plan(task);
        if (task->ran)
            count_taken(swap, task->node.shape.operation, task->variant);
        if (task->ran && task->fusion.variant)
            count_taken(swap, task->fusion.operation, task->fusion.variant);
    }
    if (scratch->run.is_timed)
        qt_record_tasks(scratch->tasks, swap->count);
    if (scratch->run.threads_seen != scratch->run.threads)
        qt_note_threads(swap->backends.cpu, scratch->run.threads_seen);
    qt_weights_release(scratch->tasks, swap->count);
}

// Backwards, in case a graph lists a node twice.
static void swap_all_out(struct qt_swap *swap) {
    for (int i = swap->count; i--;)
        qt_swap_out(&swap->scratch->tasks[i]);
}

struct qt_swap *qt_current_swap(void) {
    return current;
}

void qt_abandon_graph_of_callback(void) {
    if (!current || !current->backends.has_callback)
        return;
    current->is_abandoned = true;
    swap_all_out(current);
}

void qt_restore(struct qt_swap *swap) {
    qt_swap_lookup_out(&swap->lookup);
    swap_all_out(swap);
    if (swap->computing) {
        current = NULL;
        if (swap->count)
            finish_tasks(swap);
        qt_count_graph(&swap->counts);
    }
    if (swap->scratch)
        qt_graph_scratch_return(swap->scratch);
}
