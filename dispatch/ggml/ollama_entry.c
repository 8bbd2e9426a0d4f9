// The CPU backend's own entry, through which only a preloaded hook can see Ollama's graphs.
#include "dispatch/ggml/entry.h"
#include "dispatch/ggml/host/ollama.h"

EXPORT(int, graph_compute, struct ggml_cgraph *, struct ggml_cplan *)

int ENTRY(graph_compute)(struct ggml_cgraph *graph, struct ggml_cplan *plan) {
    struct qt_caller caller = qt_caller_at(__builtin_return_address(0));
    if (!caller.cpu.graph_compute)
        caller.cpu = qt_cpu_backend_of(caller.host);
    if (!caller.cpu.graph_compute)
        return GGML_STATUS_FAILED;
    SCOPED_SWAP swap = {0};
    if (qt_is_ollama_runner() && serves(&caller)) {
        const struct qt_backends backends = qt_ollama_backends(&caller);
        qt_note_threads(backends.cpu, plan->n_threads);
        qt_swap_to_compute(&swap, caller.host, backends, graph);
    }
    return caller.cpu.graph_compute(graph, plan);
}
