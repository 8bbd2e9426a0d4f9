// One copy of ggml in this process, and what probing has found out about it.
#pragma once

#include "dispatch/ggml/binding.h"
#include "dispatch/plan/planner.h"

#include <stdatomic.h>

enum { QT_TYPE_IDS = 256, QT_OP_IDS = 256 };

struct qt_host {
    struct qt_ggml ggml; // the real functions; NULL where it has none

    // The rest is set once qt_host_usable has returned true.
    int f32, i32; // type ids
    int none;     // the op of a tensor that is no node
    // A custom node's op and parameters, and the bytes into those at which its userdata lies. Its
    // function lies at their start.
    int custom;
    int32_t custom_params[GGML_OP_PARAMS];
    size_t userdata_at;

    atomic_int verdict;
    struct qt_planner *_Atomic planner;
    // What has been found out about each type and op, in the terms of the files that ask.
    _Atomic uint8_t formats[QT_TYPE_IDS], adapters[QT_OP_IDS];
    _Atomic uint64_t repackable[256]; // shapes of weights
};

// Probes the host on first use. False for a ggml that the hook does not know.
bool qt_host_usable(struct qt_host *host);

// The format of a type id that one of the host's tensors has.
int qt_host_format(struct qt_host *host, int type);

// The planner for this host, which reads the database on first use. NULL without memory.
struct qt_planner *qt_host_planner(struct qt_host *host, struct ggml_backend_device *cpu);

// The real function that sets a device's thread count, or NULL.
ggml_set_n_threads *qt_host_thread_setter(const struct qt_host *host,
                                          struct ggml_backend_device *device);
