// The weights that graphs have multiplied by, across all of the process's contexts. Thread-safe.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// The graph that new weights arrive in, and who computes it.
struct qt_arrival {
    struct ggml_tensor *const *nodes;
    int node_count;
    int threads;    // of the CPU backend
    bool may_erase; // see readers.h
    // Whether another backend will read a node's weight, whose original then stays resident.
    bool (*others_read)(void *context, const struct qt_node *node);
    void *context;
};

// Sets the weight of each task that has one, which then stays until it is released. It is NULL
// without memory. New weights are planned, admitted to the store of packs and logged.
// A weight that ggml has repacked has no plan.
void qt_weights_acquire(struct qt_host *host, struct ggml_backend_device *cpu,
                        struct qt_task *tasks, int count, const struct qt_arrival *arrival);
void qt_weights_release(struct qt_task *tasks, int count);

// For a graph that is not being computed: admits the tasks' weights, and writes their packs on
// threads of qtune's own. It does nothing unless the weights are mapped read-only, and so cannot
// change before they are used; nor on several NUMA nodes, where those who read a pack place it.
void qt_weights_pack_ahead(struct qt_host *host, struct ggml_backend_device *cpu,
                           struct qt_task *tasks, int count, struct qt_arrival arrival);

// Has a task that writes its pack also write those which the graph does not read. A warm-up without
// outputs would else leave the last layer's and the output matrix's to the first prompt.
void qt_chain_unwritten_packs(struct qt_task *tasks, int count);
// All of the run's threads call this for a task that awaits packing.
void qt_pack_for_task(const struct qt_task *task, int ith, int nth);

// Acquires one matrix that is a weight already; NULL if it is not.
struct qt_weight *qt_weight_acquire(struct qt_host *host, const struct ggml_tensor *tensor);
void qt_weight_release(struct qt_weight *weight);

// Forgets the weights of a buffer that overlap a range. A NULL buffer stands for all.
void qt_weights_forget(const struct ggml_backend_buffer *buffer, const void *data, size_t bytes);

// A buffer is about to be freed. Call this before forgetting its weights.
void qt_weights_end_buffer(const struct ggml_backend_buffer *buffer);

// Whether any original has ever been fit to be erased; and putting back those that start at an
// address, or overlap a range.
bool qt_weights_may_be_erased(void);
void qt_weights_restore_at(const void *data);
void qt_weights_restore_range(const void *data, size_t bytes);

bool qt_weights_none(void);

// The plan that a node gets, whatever the thread count: that is not known at load, when
// ggml's repacking must be let in or kept out. NULL without memory.
const struct qt_plan *qt_plan_for(struct qt_host *host, struct ggml_backend_device *cpu,
                                  const struct qt_node *node);

// Logs the task's variant if its weight last ran on another.
void qt_weights_log_choice(const struct qt_task *task, int threads);
