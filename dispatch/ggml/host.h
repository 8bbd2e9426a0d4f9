// One copy of ggml in this process, and what probing has found out about it.
#pragma once

#include "dispatch/ggml/abi.h"
#include "dispatch/shelf.h"

#include <stdatomic.h>

enum { QT_TYPE_IDS = 256 };

// What qt_host_format gives beside the format ids.
enum { QT_UNQUANTIZED = -1, QT_UNKNOWN_FORMAT = -2 };

struct qt_host {
    struct qt_ggml ggml; // the real functions; NULL where it has none

    // The rest is set once qt_host_usable has returned true.
    int mul_mat, mul_mat_id, custom; // op numbers
    int f32, i32;                    // type ids
    int32_t custom_params[GGML_OP_PARAMS];
    size_t userdata_at; // bytes into custom_params

    atomic_int verdict;
    _Atomic int8_t formats[QT_TYPE_IDS];
    struct qt_shelf *_Atomic shelf;
    atomic_uint kept_from_repacking; // a bit for each format
};

// Probes the host on first use. False for a ggml that the hook does not know.
bool qt_host_usable(struct qt_host *host);

// The format of a type id that one of the host's tensors has.
int qt_host_format(struct qt_host *host, int type);

// The plans for this host, read from the database on first use. NULL without memory.
struct qt_shelf *qt_host_shelf(struct qt_host *host, struct ggml_backend_device *cpu);

// The real function that sets a device's thread count, or NULL.
ggml_set_n_threads *qt_host_thread_setter(const struct qt_host *host,
                                          struct ggml_backend_device *device);
