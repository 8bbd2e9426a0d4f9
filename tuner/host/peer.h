// A user's ggml with its CPU and BLAS backends, loaded at run time to be timed beside qtune. It is
// never unloaded, and the libraries of two builds share their names: load at most one in a process.
#pragma once

#include "dispatch/ggml/binding.h"
#include "tuner/host/locate.h"

enum { GGUF_F32 = 0, GGUF_F16 = 1, GGUF_I8 = 24, GGUF_I32 = 26 }; // GGUF fixes these type ids

struct qt_peer_info {
    char id[QT_ID_SIZE];
    char name[128];     // "ggml 0.12.0 (libggml-cpu.so.0.12.0)"
    char features[512]; // that it was built with: "AVX2 FMA ..."
    bool older_api;     // it has no devices, as ik_llama.cpp has not; the hook cannot run in it
};

struct qt_peer {
    void *library;
    struct qt_ggml ggml;
    struct qt_peer_info info;
    struct ggml_backend *cpu, *blas; // `blas` may be NULL
    // ggml wants every tensor in a buffer. This one spans the address space, and owns nothing.
    struct ggml_backend_buffer *all_memory;
    // The buffer types that repack weights, best first; NULL, or ended by NULL.
    struct ggml_backend_buffer_type **extra_buffer_types;
    void (*repack_in_place)(struct ggml_tensor *tensor); // ik_llama.cpp's `-rtr 1`, or NULL

    struct ggml_backend_reg *cpu_registry, *blas_registry;
    void *thread_pool;
    int threads;
};

bool qt_peer_load(const struct qt_ggml_place *place, struct qt_peer *peer, struct qt_error *error);

// The id under which it has one of the weight formats, or -1.
static inline int qt_peer_type(const struct qt_peer *peer, int format) {
    return qt_ggml_type_of(&peer->ggml, peer->library, format);
}

// Threads stay up between graphs, as in llama.cpp.
void qt_peer_set_threads(struct qt_peer *peer, int threads);
