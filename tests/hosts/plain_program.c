// Prints one product that it has asked of ggml. It uses nothing of qtune's.
#include "tests/dispatch/ggml.h"

#include <stdio.h>

enum { GGML_Q8_0 = 8, BLOCK = 32, K = 64, M = 16, HALF_ONE = 0x3c00 };

static _Alignas(64) struct {
    uint16_t scale;
    int8_t codes[BLOCK];
} blocks[M * K / BLOCK];
static _Alignas(64) float inputs[K], outputs[M];

static tensor *placed(tensor *node, void *memory) {
    ggml_backend_tensor_alloc(ggml_backend_cpu_buffer_from_ptr(memory, ggml_nbytes(node)), node,
                              memory);
    return node;
}

int main(void) {
    for (int i = 0; i < M * K; i++) {
        blocks[i / BLOCK].scale = HALF_ONE;
        blocks[i / BLOCK].codes[i % BLOCK] = (int8_t)(i * i % 251 - 125);
    }
    for (int i = 0; i < K; i++)
        inputs[i] = (float)(i % 7 - 3);

    context *tensors = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
    tensor *weight = placed(ggml_new_tensor_4d(tensors, GGML_Q8_0, K, M, 1, 1), blocks);
    ggml_backend_buffer_set_usage(weight->buffer, GGML_USAGE_WEIGHTS);
    tensor *x = placed(ggml_new_tensor_4d(tensors, GGML_F32, K, 1, 1, 1), inputs);
    struct ggml_cgraph *graph = ggml_new_graph_custom(tensors, 16, false);
    ggml_build_forward_expand(graph, placed(ggml_mul_mat(tensors, weight, x), outputs));
    const int status = ggml_backend_graph_compute(ggml_backend_cpu_init(), graph);
    for (int i = 0; i < M; i++)
        printf("%g\n", outputs[i]);
    return status;
}
