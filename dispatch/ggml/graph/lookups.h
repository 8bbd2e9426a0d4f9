// Tied embeddings are multiplied, and also looked up. ggml's lookups would bring the original back
// into memory page by page, so their rows are taken from the pack, with the same bits.
#pragma once

#include "dispatch/ggml/operations/adapter.h"

// Start with zeros.
struct qt_lookup {
    struct ggml_tensor *node; // NULL: none is swapped in
    int op;
    struct qt_weight *weight;
    void (*to_float)(const void *blocks, float *out, int64_t count);
};

// Swaps the lookup of tokens with which a graph starts, if its table has a pack.
void qt_swap_lookup_in(struct qt_lookup *lookup, struct qt_host *host,
                       struct ggml_tensor *const *nodes, int count);
void qt_swap_lookup_out(struct qt_lookup *lookup);
