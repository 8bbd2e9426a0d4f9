// The CPU and BLAS backends of a loaded ggml, and the part of its API that multiplies.
#pragma once

#include "db/identity.h"
#include "tuner/host/ggml.h"

// X(result, name without "ggml_", parameters). All of ggml's objects are opaque here.
// clang-format off
#define QT_GGML_CALLS(X) \
    X(void *, init, (struct qt_ggml_arena)) \
    X(void, free, (void *context)) \
    X(size_t, tensor_overhead, (void)) \
    X(size_t, graph_overhead, (void)) \
    X(void *, new_tensor_3d, (void *context, int type, int64_t, int64_t, int64_t)) \
    X(void *, get_data, (const void *tensor)) \
    X(size_t, nbytes, (const void *tensor)) \
    X(void *, add, (void *context, void *, void *)) \
    X(void *, mul_mat, (void *context, void *weights, void *x)) \
    X(void *, mul_mat_id, (void *context, void *weights, void *x, void *ids)) \
    X(void *, new_graph, (void *context)) \
    X(void, build_forward_expand, (void *graph, void *tensor)) \
    X(void *, backend_cpu_buffer_type, (void)) \
    X(const char *, backend_buft_name, (void *buffer_type)) \
    X(void *, backend_alloc_ctx_tensors_from_buft, (void *context, void *buffer_type)) \
    X(void, backend_buffer_free, (void *buffer)) \
    X(void, backend_buffer_set_usage, (void *buffer, int usage)) \
    X(void, backend_tensor_alloc, (void *buffer, void *tensor, void *address)) \
    X(void, backend_tensor_set, (void *tensor, const void *, size_t offset, size_t bytes)) \
    X(bool, backend_supports_op, (void *backend, const void *node)) \
    X(int, backend_graph_compute, (void *backend, void *graph))
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define QT_GGML_FIELD(result, name, parameters) result(*name) parameters;

struct qt_ggml_calls {
    QT_GGML_CALLS(QT_GGML_FIELD)
};

struct qt_host_info {
    char id[QT_ID_SIZE];
    char name[128];     // "ggml 0.12.0 (libggml-cpu.so.0.12.0)"
    char features[512]; // that it was built with: "AVX2 FMA ..."
    uint32_t formats;   // a bit for each that it has
    bool older_api;
};

struct qt_backends {
    struct qt_ggml ggml;
    struct qt_ggml_calls call;
    struct qt_host_info info;
    void *cpu, *blas;          // `blas` may be NULL
    void **extra_buffer_types; // that repack weights, best first; NULL, or ended by NULL
    void (*repack_in_place)(void *tensor); // ik_llama.cpp's `-rtr 1`, or NULL

    void *cpu_registry, *blas_registry, *thread_pool;
    int threads;
};

bool qt_backends_load(const struct qt_ggml_place *place, struct qt_backends *backends,
                      struct qt_error *error);

// Threads stay up between graphs, as in llama.cpp.
void qt_backends_set_threads(struct qt_backends *backends, int threads);
