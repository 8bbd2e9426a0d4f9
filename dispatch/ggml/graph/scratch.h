// The memory that one graph needs while it is computed. It is pooled, so that a token allocates
// nothing and contexts that compute at once each have their own.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

struct qt_graph_scratch {
    struct qt_graph_scratch *next;
    struct qt_graph_run run;
    size_t notes_capacity;
    struct qt_task *tasks;
    int task_capacity;
    uint64_t last_tag;
};

// These report a failed allocation, and then return NULL or false.
struct qt_graph_scratch *qt_graph_scratch_take(void);
bool qt_graph_scratch_reserve_tasks(struct qt_graph_scratch *scratch, int count);
// Room for a task with a variant, on the run's threads.
bool qt_graph_scratch_reserve(struct qt_graph_scratch *scratch, const struct qt_task *task);

void qt_graph_scratch_return(struct qt_graph_scratch *scratch);

// Frees the scratch that no graph is using.
void qt_graph_scratch_trim(void);
