// Which ggml a call was meant for. caller_preloaded.c and caller_wrapped.c each implement this.
#pragma once

#include "dispatch/ggml/host/host.h"

struct qt_caller {
    struct qt_host *host; // never NULL; in a process without ggml it has no functions
    struct qt_ggml_registry registry;
    struct qt_ggml_cpu cpu; // NULL where the caller does not link the CPU backend
    bool is_rpc;            // ggml's RPC backend, which computes graphs only as a worker
    // ggml calling itself. Such calls are seen in some builds only, and prove nothing about the
    // program's own calls, which may all go past the hook.
    bool is_ggml;
};

struct qt_caller qt_caller_at(const void *return_address);

// For a preloaded hook: the first CPU backend of this host that is loaded.
struct qt_ggml_cpu qt_cpu_backend_of(const struct qt_host *host);
