// Turns a graph's nodes into custom ops for the length of one call into ggml.
#pragma once

#include "dispatch/ggml/graph/lookups.h"
#include "dispatch/ggml/graph/scratch.h"
#include "dispatch/ggml/host/backends.h"
#include "dispatch/ggml/process/stats.h"

// Start with zeros, and always end with qt_restore.
struct qt_swap {
    struct qt_host *host;
    struct qt_backends backends;
    struct qt_graph_scratch *scratch;
    int count; // of scratch->tasks
    struct qt_lookup lookup;
    bool computing;
    struct qt_graph_counts counts;
    // Under an eval callback:
    int finished;      // the first tasks, which are swapped out for good
    bool is_abandoned; // all are
};

// Swaps the nodes that qtune is to compute.
void qt_swap_to_compute(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                        struct ggml_cgraph *graph);

// Swaps the nodes that a scheduler must not assign to BLAS.
void qt_swap_to_allocate(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                         struct ggml_cgraph *graph);

// Writes the packs of a graph that is yet to be computed, if that is safe. It swaps nothing.
void qt_pack_for_graph(struct qt_swap *swap, struct qt_host *host, struct qt_backends backends,
                       struct ggml_cgraph *graph);

// That of the graph which this thread is computing, or NULL.
struct qt_swap *qt_current_swap(void);

// If this thread is in an eval callback, leaves the rest of that graph to ggml. A callback that
// writes to a weight needs this, since the graph's tasks hold on to their packs.
void qt_abandon_graph_of_callback(void);

// Without nothrow, Clang guards each cleanup with a call to abort.
__attribute__((nothrow)) void qt_restore(struct qt_swap *swap);
