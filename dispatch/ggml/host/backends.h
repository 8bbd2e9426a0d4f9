// What the hook knows of a program's backends and schedulers. Thread-safe.
#pragma once

#include "dispatch/ggml/host/host.h"

// Where a graph is computed.
struct qt_backends {
    struct ggml_backend_sched *sched; // or NULL
    struct ggml_backend *cpu, *blas;  // or NULL
    bool has_others;                  // such as a GPU
    bool has_callback;
    bool shows_every_read;  // of a weight: the program is known to make none behind the hook's back
    bool has_lost_callback; // one may be called behind the hook's back
};

struct qt_backends qt_backends_of(const struct qt_host *host, struct ggml_backend_sched *sched);
struct qt_backends qt_backend_alone(const struct qt_host *host, struct ggml_backend *backend);

struct qt_callback {
    ggml_eval_callback *function;
    void *userdata;
};

// Keeps a scheduler's eval callback until it gets another. NULL for none, or without memory.
struct qt_callback *qt_note_callback(const struct ggml_backend_sched *sched,
                                     struct qt_callback callback);

// The thread count that a backend was last given or seen with; before that, one per CPU.
// It is only a forecast: a product runs on the threads that it gets.
int qt_expected_threads(const struct ggml_backend *backend);
void qt_note_threads(const struct ggml_backend *backend, int threads);
