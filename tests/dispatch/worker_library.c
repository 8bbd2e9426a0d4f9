// Stands in for ggml's RPC backend, which the hook knows by the first of these functions.
#include "tests/dispatch/ggml.h"

__attribute__((visibility("default"))) void ggml_backend_rpc_start_server(void) {
}

// The comparison keeps this from being a tail call, which would hide the caller.
__attribute__((visibility("default"))) bool worker_computes(struct ggml_backend *backend,
                                                            struct ggml_cgraph *graph) {
    return ggml_backend_graph_compute_async(backend, graph) == 0;
}
