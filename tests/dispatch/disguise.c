#include "tests/dispatch/disguise.h"

#include <dlfcn.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

struct disguise disguise;

const char *ggml_backend_name(struct ggml_backend *backend) {
    if (disguise.no_names)
        return NULL;
    return backend == disguise.gpu ? "GPU0" : REAL(ggml_backend_name)(backend);
}

size_t ggml_backend_dev_count(void) {
    return disguise.offloader != NULL;
}

struct ggml_backend_device *ggml_backend_dev_get(size_t index) {
    return index ? NULL : disguise.offloader;
}

bool ggml_backend_dev_offload_op(struct ggml_backend_device *device, const tensor *op) {
    return device == disguise.offloader || REAL(ggml_backend_dev_offload_op)(device, op);
}

bool ggml_backend_buffer_is_host(struct ggml_backend_buffer *buffer) {
    return buffer != disguise.repacking && REAL(ggml_backend_buffer_is_host)(buffer);
}

const char *ggml_get_name(const tensor *named) {
    return REAL(ggml_get_name)(named) + (disguise.moved_name ? 8 : 0);
}

const char *ggml_op_name(int op) {
    return REAL(ggml_op_name)(op + disguise.renumbered_ops);
}

const char *ggml_type_name(int type) {
    const char *name = REAL(ggml_type_name)(type);
    return disguise.forked_types && !strcmp(name, "q4_0") ? "q4_1" : name;
}

static void transpose_states(const tensor *node) {
    const int64_t size = node->src[2]->ne[0], heads = node->src[2]->ne[1];
    for (float *state = node->src[5]->data, *end = state + heads * size * size; state < end;
         state += size * size)
        for (int64_t i = 0; i < size; i++)
            for (int64_t j = 0; j < i; j++) {
                const float kept = state[i * size + j];
                state[i * size + j] = state[j * size + i];
                state[j * size + i] = kept;
            }
}

int ggml_backend_graph_compute(struct ggml_backend *backend, struct ggml_cgraph *graph) {
    const tensor *first = disguise.transposed_states ? ggml_graph_nodes(graph)[0] : NULL;
    const bool transposes = first && !strcmp(ggml_op_name(first->op), "GATED_DELTA_NET");
    if (transposes)
        transpose_states(first);
    const int status = REAL(ggml_backend_graph_compute)(backend, graph);
    if (transposes)
        transpose_states(first);
    return status;
}
