// Preloaded ahead of the hook, this brings the cases of ggml's test-backend-ops to qtune.
//
// That program compares two backends from inside ggml, whose calls to itself the hook ignores, and
// it marks no weights. Here the first backend's graphs go to the hook as a program's would, with
// each product's matrix in a buffer of weights. The second backend stays ggml's.
#include "tests/dispatch/ggml.h"

#include <dlfcn.h>
#include <string.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

DECLARE_GGML(bool, backend_compare_graph_backend, struct ggml_backend *, struct ggml_backend *,
             struct ggml_cgraph *, void *, void *, const void *, size_t)

static _Thread_local struct ggml_backend *tested;

bool ggml_backend_compare_graph_backend(struct ggml_backend *first, struct ggml_backend *second,
                                        struct ggml_cgraph *graph, void *callback, void *userdata,
                                        const void *nodes, size_t count) {
    tested = first;
    return NEXT(ggml_backend_compare_graph_backend)(first, second, graph, callback, userdata, nodes,
                                                    count);
}

static bool multiplies_constant(const tensor *node) {
    return !strncmp(ggml_op_name(node->op), "MUL_MAT", strlen("MUL_MAT")) &&
           !strcmp(ggml_op_name(node->src[0]->op), "NONE") && ggml_nbytes(node->src[0]);
}

// A tail call would make ggml the hook's caller again.
static int compute_from(struct ggml_cgraph *graph, int index) {
    for (; index < ggml_graph_n_nodes(graph); index++) {
        const tensor *node = ggml_graph_nodes(graph)[index];
        if (!multiplies_constant(node))
            continue;
        tensor *matrix = node->src[0];
        struct ggml_backend_buffer *own = matrix->buffer;
        matrix->buffer = ggml_backend_cpu_buffer_from_ptr(matrix->data, ggml_nbytes(matrix));
        ggml_backend_buffer_set_usage(matrix->buffer, GGML_USAGE_WEIGHTS);
        const int status = compute_from(graph, index + 1);
        ggml_backend_buffer_free(matrix->buffer);
        matrix->buffer = own;
        return status;
    }
    const volatile int status = NEXT(ggml_backend_graph_compute)(tested, graph);
    return status;
}

int ggml_backend_graph_compute(struct ggml_backend *backend, struct ggml_cgraph *graph) {
    return backend == tested ? compute_from(graph, 0)
                             : ggml_backend_graph_compute_async(backend, graph);
}
