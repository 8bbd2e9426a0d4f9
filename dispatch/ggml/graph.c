// This runs for every token. It reads each node once, allocates nothing, and keeps nothing from
// one graph to the next but the table of weights.
#include "dispatch/ggml/graph.h"

#include "dispatch/ggml/process.h"
#include "dispatch/ggml/weights.h"

#include <string.h>

// A callback may compute a graph of its own, and ggml's entry points may call one another.
static _Thread_local bool is_computing;

static bool multiplies_quantized_weight(struct qt_host *host, const struct ggml_tensor *tensor) {
    return qt_is_product(host, tensor) &&
           qt_host_format(host, tensor->src[0]->type) != QT_UNQUANTIZED &&
           qt_weight_buffer(host, tensor->src[0]) && tensor->src[0]->data;
}

static bool is_empty(const struct ggml_tensor *tensor) {
    return !(tensor->ne[0] && tensor->ne[1] && tensor->ne[2] && tensor->ne[3]);
}

static bool add_task(struct qt_swap *swap, const struct qt_node *node, int position) {
    if (!swap->scratch)
        swap->scratch = qt_graph_scratch_take();
    if (!swap->scratch || !qt_graph_scratch_hold_tasks(swap->scratch, swap->count + 1))
        return false;
    swap->scratch->tasks[swap->count++] =
        (struct qt_task){.node = *node, .position = position, .crew = &swap->scratch->crew};
    return true;
}

static void swap_in(const struct qt_host *host, struct qt_task *task) {
    struct ggml_tensor *tensor = task->node.tensor;
    task->swapped = true;
    task->op = tensor->op;
    memcpy(task->op_params, tensor->op_params, sizeof task->op_params);
    tensor->op = host->custom;
    memcpy(tensor->op_params, host->custom_params, sizeof tensor->op_params);
    memcpy((char *)tensor->op_params + host->userdata_at, &task, sizeof(void *));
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
    if (tensor->type == host->f32 || qt_host_format(host, tensor->type) < 0)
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
        if (!multiplies_quantized_weight(host, tensor)) {
            writes_weights |= drops_pack(host, tensor);
            continue;
        }
        struct qt_node node;
        enum qt_handoff reason;
        if (swap->backends.has_callback)
            reason = QT_LEFT_FOR_CALLBACK;
        else if (!is_on_cpu(swap, tensor))
            reason = QT_LEFT_ON_OTHER_BACKEND;
        else if (!qt_describe(host, tensor, &node))
            reason = QT_LEFT_UNSUPPORTED;
        else if (!add_task(swap, &node, i))
            reason = QT_LEFT_WITHOUT_MEMORY;
        else
            continue;
        swap->handoffs[reason] += !is_empty(tensor);
    }
    if (writes_weights) {
        swap->handoffs[QT_LEFT_UNSUPPORTED] += swap->count;
        swap->count = 0;
    }
}

// Sets the task's variant, or counts why it has none.
static void choose(struct qt_swap *swap, struct qt_task *task, bool logs) {
    struct qt_weight *weight = task->weight;
    const int threads = task->crew->threads;
    if (!weight || !weight->plan || weight->plan->hold == QT_HOLD_HOST) {
        swap->handoffs[weight ? QT_LEFT_TO_HOST : QT_LEFT_WITHOUT_MEMORY]++;
        return;
    }
    task->variant =
        qt_plan_lookup(weight->plan, weight->pack, qt_columns_per_slice(&task->node), threads);
    if (logs)
        qt_weights_log_choice(task, threads);
    if (!task->variant) {
        swap->handoffs[QT_LEFT_FOR_VECDOT]++;
    } else if (!qt_graph_scratch_reserve(swap->scratch, task)) {
        swap->handoffs[QT_LEFT_WITHOUT_MEMORY]++;
        task->variant = NULL;
    } else {
        task->awaits_packing = qt_weight_awaits_packing(weight, task->variant->layout);
    }
}

// Whether a task multiplies the very columns that the one before it did, as Q, K and V do.
static bool has_same_columns(const struct qt_host *host, struct ggml_tensor **nodes,
                             const struct qt_task *before, const struct qt_task *task) {
    struct ggml_tensor *const *first = before->node.tensor->src, *const *next =
                                                                     task->node.tensor->src;
    if (first[1] != next[1] || first[2] != next[2] || first[0]->ne[2] != next[0]->ne[2] ||
        first[0]->ne[3] != next[0]->ne[3])
        return false;
    for (int i = before->position; i < task->position; i++)
        if (qt_may_change(host, nodes[i], next[1]) ||
            (next[2] && qt_may_change(host, nodes[i], next[2])))
            return false;
    return true;
}

void qt_swap_to_compute(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                        struct ggml_cgraph *graph) {
    if (is_computing)
        return;
    is_computing = swap->computing = true;
    swap->host = host;
    swap->backends = backends;
    qt_process_engage();
    struct ggml_tensor **nodes = host->ggml.graph_nodes(graph);
    list_tasks(swap, nodes, host->ggml.graph_n_nodes(graph));
    if (!swap->count)
        return;

    struct qt_graph_scratch *scratch = swap->scratch;
    struct qt_task *const tasks = scratch->tasks, *const end = tasks + swap->count;
    qt_weights_acquire(host, host->ggml.backend_get_device(backends.cpu), tasks, swap->count,
                       backends.has_others);
    scratch->crew.host = host;
    scratch->crew.threads = qt_expected_threads(backends.cpu);
    scratch->crew.threads_seen = scratch->crew.threads;
    scratch->crew.list_bytes = 0;
    scratch->crew.check_samples = qt_process_check_samples();

    const bool logs = qt_process_settings()->log >= 2;
    const struct qt_task *before = NULL;
    for (struct qt_task *task = tasks; task < end; task++) {
        if (task->node.columns)
            choose(swap, task, logs);
        if (!task->variant)
            continue;
        if (!before || !has_same_columns(host, nodes, before, task))
            scratch->last_tag++;
        task->activation_tag = scratch->last_tag;
        before = task;
    }
    for (struct qt_task *task = tasks; task < end; task++)
        if (task->variant)
            swap_in(host, task);
}

// Where ggml would not have repacked the weight, the time of handoff/host is that of BLAS.
static bool beats_blas(struct qt_swap *swap, const struct qt_node *node) {
    struct qt_host *host = swap->host;
    struct ggml_backend *cpu = swap->backends.cpu;
    const struct qt_plan *plan = qt_plan_for(host, host->ggml.backend_get_device(cpu), node);
    if (!plan || plan->hold == QT_HOLD_HOST)
        return false;
    const struct qt_choice choice =
        qt_plan_explain(plan, true, qt_columns_per_slice(node), qt_expected_threads(cpu));
    if (choice.basis == QT_BASIS_FORCED)
        return true;
    if (choice.basis == QT_BASIS_DEFAULT)
        return choice.variant;
    const bool blas_was_timed =
        choice.host_seconds > 0 && !(host->kept_from_repacking >> node->shape.format & 1);
    return !blas_was_timed || choice.seconds <= choice.host_seconds;
}

// Beside a GPU this would also keep large batches from being offloaded.
void qt_swap_to_allocate(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                         struct ggml_cgraph *graph) {
    if (is_computing || !backends.blas || backends.has_others || backends.has_callback)
        return;
    swap->host = host;
    swap->backends = backends;
    struct ggml_tensor **nodes = host->ggml.graph_nodes(graph);
    for (int i = 0, count = host->ggml.graph_n_nodes(graph); i < count; i++) {
        struct qt_node node;
        if (multiplies_quantized_weight(host, nodes[i]) &&
            host->ggml.backend_supports_op(backends.blas, nodes[i]) &&
            host->ggml.backend_buffer_is_host(qt_weight_buffer(host, nodes[i]->src[0])) &&
            qt_describe(host, nodes[i], &node) && beats_blas(swap, &node))
            add_task(swap, &node, i);
    }
    for (int i = 0; i < swap->count; i++)
        swap_in(host, &swap->scratch->tasks[i]);
}

static void finish_computing(struct qt_swap *swap) {
    is_computing = false;
    const bool counts = *qt_process_settings()->stats;
    if (counts)
        qt_count_handoffs(swap->handoffs);
    if (!swap->count)
        return;
    struct qt_graph_scratch *scratch = swap->scratch;
    for (int i = 0; counts && i < swap->count; i++)
        if (scratch->tasks[i].ran)
            qt_count_taken(scratch->tasks[i].variant);
    if (scratch->crew.threads_seen != scratch->crew.threads)
        qt_note_threads(swap->backends.cpu, scratch->crew.threads_seen);
    qt_weights_release(scratch->tasks, swap->count);
}

// Backwards, in case a graph lists a node twice.
void qt_restore(struct qt_swap *swap) {
    for (int i = swap->count; i--;) {
        const struct qt_task *task = &swap->scratch->tasks[i];
        if (!task->swapped)
            continue;
        task->node.tensor->op = task->op;
        memcpy(task->node.tensor->op_params, task->op_params, sizeof task->op_params);
    }
    if (swap->computing)
        finish_computing(swap);
    if (swap->scratch)
        qt_graph_scratch_return(swap->scratch);
}
