// A small ggml program: weights, inputs, a graph and a CPU backend. For child processes.
#pragma once

#include "kernels/format.h"
#include "tests/dispatch/ggml.h"
#include "tests/dispatch/require.h"

// ThreadSanitizer cannot see the barriers of a ggml that has its own thread pool. For a ggml with
// OpenMP, visible_openmp.c supplies barriers that it can see.
#ifdef QT_TEST_ONE_THREAD
#define THREADS(wanted) 1
#else
#define THREADS(wanted) (wanted)
#endif

struct arena {
    char *memory;
    size_t used;
    struct ggml_backend_buffer *buffer;
};

struct rig {
    context *context; // of all tensors, none of which has memory at first
    struct ggml_cgraph *graph;
    struct ggml_backend *cpu;
    struct arena weights, others;
    uint64_t seed;
};

void rig_open(struct rig *rig, int threads);
void rig_close(struct rig *rig);
void rig_new_graph(struct rig *rig);

// Whether the host has a format.
bool host_has(enum qt_format_id format);

// Tensors with random contents.
tensor *rig_weight(struct rig *rig, enum qt_format_id format, int64_t k, int64_t m, int64_t ne2,
                   int64_t ne3);
tensor *rig_input(struct rig *rig, int64_t k, int64_t n, int64_t ne2, int64_t ne3);
// A view of `used` of each token's ids, so strided as in llama.cpp. Each is below `experts`.
tensor *rig_ids(struct rig *rig, int64_t used, int64_t tokens, int experts);

tensor *rig_place(struct arena *arena, tensor *placed);
// Gives a node memory, unless it is a view, and adds it to the graph.
tensor *rig_add(struct rig *rig, tensor *node);
// Adds a node that a scheduler is to place, and to keep.
void rig_add_output(struct rig *rig, tensor *node);
tensor *rig_product(struct rig *rig, tensor *weight, tensor *x);

// Computes the graph, and requires that its nodes are afterwards as they were.
void rig_compute(struct rig *rig);

// Whether every output of a product meets the numerical contract.
bool is_right(const tensor *product);
// The same for activations that are not rounded.
bool is_precise(const tensor *product);
// A twin of the node, which ggml has computed by itself.
tensor *stock_result(struct rig *rig, const tensor *node);
// Whether a node's result is that, bit for bit.
bool is_stock(struct rig *rig, tensor *node);

// One product from start to end, which must be right, or else stock.
void multiply_once(bool expect_taken);
