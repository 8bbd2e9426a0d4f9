// What the functions that stand in for ggml's have in common.
#pragma once

#include "dispatch/ggml/graph/graph.h"
#include "dispatch/ggml/host/caller.h"

#ifdef QT_WRAPPED
#define ENTRY(name) __wrap_ggml_##name
#else
#define ENTRY(name) ggml_##name
#endif

#define EXPORT(result, name, ...)                                                                  \
    __attribute__((visibility("default"))) result ENTRY(name)(__VA_ARGS__);

// Declares `caller` and its `host`. A program without ggml can still find these functions with
// dlsym; for it they return `otherwise`.
#define FIND_HOST(name, otherwise)                                                                 \
    const struct qt_caller caller = qt_caller_at(__builtin_return_address(0));                     \
    struct qt_host *host = caller.host;                                                            \
    if (!host->ggml.name)                                                                          \
    return otherwise

// Restored on every way out, a C++ exception from a backend or a callback included.
#define SCOPED_SWAP __attribute__((cleanup(qt_restore))) struct qt_swap

static inline bool serves(const struct qt_caller *caller) {
    return !caller->is_ggml && qt_host_usable(caller->host);
}
