// Turns a graph's nodes into custom ops for the length of one call into ggml.
#pragma once

#include "dispatch/ggml/graph/scratch.h"
#include "dispatch/ggml/host/backends.h"
#include "dispatch/ggml/process/stats.h"

// Start with zeros, and always end with qt_restore.
struct qt_swap {
    struct qt_host *host;
    struct qt_backends backends;
    struct qt_graph_scratch *scratch;
    int count; // of scratch->tasks
    bool computing;
    struct qt_handoff_counts handoffs;
};

// Swaps the nodes that qtune is to compute.
void qt_swap_to_compute(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                        struct ggml_cgraph *graph);

// Swaps the nodes that a scheduler must not assign to BLAS.
void qt_swap_to_allocate(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                         struct ggml_cgraph *graph);

// Without nothrow, Clang guards each cleanup with a call to abort.
__attribute__((nothrow)) void qt_restore(struct qt_swap *swap);
