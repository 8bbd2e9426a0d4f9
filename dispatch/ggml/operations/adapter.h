// What an operation supplies so that the hook can take ggml's nodes for it, and what it gets.
#pragma once

#include "dispatch/ggml/host/tensors.h"
#include "dispatch/packs/store.h"

// A node that an operation can compute.
struct qt_node {
    struct ggml_tensor *tensor;
    const struct qt_node_adapter *adapter;
    struct qt_shape shape;
    int64_t n;      // that a plan is asked for
    int64_t slices; // of its weight, if the operation has weights: that is source 0
};

// What the taken nodes of one graph share while it is computed.
struct qt_graph_run {
    struct qt_host *host;
    struct qt_team team;
    int threads;      // that there is scratch for; any further ones idle
    int threads_seen; // set by the first node that runs
    char *notes;      // note_bytes for each thread, for an adapter's own use during one node
    size_t note_bytes;
    int check_samples;
    bool is_timed; // for QTUNE_RECORD
};

enum { QT_MAX_PARTS = 2 };

// A node as it runs on ggml's threads.
struct qt_task {
    struct qt_node node;
    struct qt_graph_run *run;
    struct qt_weight *weight;           // NULL for an operation without weights
    const struct qt_candidate *variant; // NULL: not taken
    // Two tasks that follow one another have the same tag if their inputs, the sources beside the
    // weight, are the same and unchanged.
    uint64_t input_tag;
    bool awaits_packing;
    struct qt_task *next_to_pack; // a task that reads no pack in this graph, but has one to write
    bool ran;
    int64_t nanoseconds; // that it took its first thread, in a timed run

    // In a fused block, one task also computes its parts. The nodes of absorbed parts are skipped.
    struct qt_task *parts[QT_MAX_PARTS];
    const struct qt_task *absorbed_by;
    bool is_declined; // it could not be fused, and goes back to ggml
    // On a task that keeps its own operation: what replaces its adapter's `compute`, and counts
    // too.
    void (*compute_with_parts)(const struct qt_task *task, int ith, int nth);
    struct qt_fused_as {
        const struct qt_operation *operation;
        const struct qt_candidate *variant;
    } fusion;
    struct qt_task *consumer; // the next task, if it gets this one's output in the scratch
    bool input_is_quantized;  // this is such a consumer
    // Nodes that are no tasks, and whose work this one does as well.
    struct qt_skipped {
        struct ggml_tensor *node; // or NULL
        int op;                   // its own, while it is skipped
        const void *data;         // for the adapter's use
    } skipped[2];
    int readers; // nodes that have it as a source

    int position; // in the graph
    bool swapped;
    // While the node is swapped for a custom op, these are its own.
    int op;
    int32_t op_params[GGML_OP_PARAMS];
};

// A graph whose tasks have their variants, and are swapped in.
struct qt_graph_view {
    const struct qt_host *host;
    struct ggml_tensor *const *nodes;
    int node_count;
    struct qt_task *tasks; // in the order of their nodes
    int task_count;
    bool may_fuse; // nothing but its nodes touches their memory while it is computed
    bool shows_all_readers;
};

// Whether only the graph's nodes can look at a node's output. The allocator frees it after the last
// of them, so the program cannot.
static inline bool qt_is_intermediate(const struct qt_graph_view *graph,
                                      const struct ggml_tensor *tensor) {
    return graph->shows_all_readers && tensor->data && tensor->buffer && !tensor->view_src &&
           !(tensor->flags & ~GGML_FLAG_COMPUTE) &&
           graph->host->ggml.backend_buffer_get_usage(tensor->buffer) == GGML_USAGE_COMPUTE;
}

static inline bool qt_has_one_reader(const struct qt_graph_view *graph,
                                     const struct qt_task *task) {
    return task->readers == 1 && qt_is_intermediate(graph, task->node.tensor);
}

struct qt_node_adapter {
    const struct qt_operation *operation;
    const char *ops[2]; // as ggml_op_name spells them

    // Whether the host lays those nodes out as the adapter expects. NULL: the host's probe tells.
    bool (*probe)(struct qt_host *host);
    // Whether a node of those ops is the operation's business, and so is counted. NULL: all are.
    bool (*concerns)(struct qt_host *host, const struct ggml_tensor *tensor);
    // Sets the node's shape, n and slices. False if the tensor has types, strides or parameters
    // that the operation does not honour. Its sources may not have data yet.
    bool (*describe)(struct qt_host *host, const struct ggml_tensor *tensor, struct qt_node *node);

    // For an op whose meaning has changed between versions of ggml: a small node like the
    // program's, with random sources in a context of 32 KiB; and whether ggml's result for it is
    // the reference's.
    struct ggml_tensor *(*small_twin)(const struct qt_host *host, struct ggml_context *context,
                                      const struct ggml_tensor *model);
    bool (*is_right)(const struct qt_host *host, const struct ggml_tensor *twin);

    // Makes room in the run's workspace for a task that has a variant; false without memory.
    bool (*reserve)(const struct qt_task *task);
    size_t (*note_bytes)(const struct qt_node *node); // a multiple of 64; NULL: none
    // Every thread calls this, with the weight's pack written if the variant reads it.
    void (*compute)(const struct qt_task *task, int ith, int nth);
    bool keeps_scratch; // so the tasks around it can share a prepared input

    // Called once for each graph, to have tasks do the work of other nodes too. It may decline its
    // own tasks.
    void (*fuse)(const struct qt_graph_view *graph);
    bool is_only_fusion; // its tasks have hardly any work of their own

    // One output for QTUNE_CHECK, found from the tensors and not from what `compute` made of them.
    // A tolerance below 0 says that the host lacks the means to check it.
    struct qt_expected (*expected)(const struct qt_task *task, const int64_t at[4]);
    bool may_overwrite_input; // so `expected` is asked before the task runs, and for few outputs

    // For an operation that a host may also spell out in several nodes: whether this is one of
    // them, and then the shape that the single node would have. The advice says how to get that
    // node.
    bool (*describe_unfused)(struct qt_host *host, const struct ggml_tensor *tensor,
                             struct qt_node *node);
    const char *fusing_advice;
};

// The adapter that takes nodes of a tensor's op, or NULL.
const struct qt_node_adapter *qt_adapter_for(struct qt_host *host,
                                             const struct ggml_tensor *tensor);

void qt_let_adapters_fuse(const struct qt_graph_view *graph);

// The advice of an operation that the graph spells out, if qtune would compute its single node both
// in a prompt and in generation; or NULL.
const char *qt_advice_for(struct qt_host *host, struct ggml_backend_device *cpu,
                          struct ggml_tensor *const *nodes, int count);

// The same predicate decides the refusal of ggml's repacking at load and the taking at compute.
bool qt_describe(struct qt_host *host, const struct qt_node_adapter *adapter,
                 const struct ggml_tensor *tensor, struct qt_node *node);

// Whether the host means by a described node what its operation does. The first time, this may
// compute a small graph on the CPU backend, which must be idle.
bool qt_host_agrees(struct qt_host *host, struct ggml_backend *cpu, const struct qt_node *node);
