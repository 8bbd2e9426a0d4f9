#include "tests/dispatch/rig.h"

#include "variants/matmul/reference.h"

#include <ctype.h>
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ARENA_BYTES = 32 << 20, CONTEXT_BYTES = 16 << 20, GRAPH_SIZE = 8192 };

static struct arena new_arena(void) {
    struct arena arena = {.memory = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    REQUIRE(arena.memory != MAP_FAILED);
    arena.buffer = ggml_backend_cpu_buffer_from_ptr(arena.memory, ARENA_BYTES);
    return arena;
}

static void free_arena(struct arena *arena) {
    ggml_backend_buffer_free(arena->buffer);
    munmap(arena->memory, ARENA_BYTES);
}

void rig_open(struct rig *rig, int threads) {
    *rig = (struct rig){.context = ggml_init((struct ggml_init_params){CONTEXT_BYTES, NULL, true}),
                        .cpu = ggml_backend_cpu_init(),
                        .weights = new_arena(),
                        .others = new_arena(),
                        .seed = 1};
    ggml_backend_buffer_set_usage(rig->weights.buffer, GGML_USAGE_WEIGHTS);
    ggml_set_n_threads *set_threads =
        ggml_backend_reg_get_proc_address(ggml_backend_cpu_reg(), "ggml_backend_set_n_threads");
    set_threads(rig->cpu, threads);
    rig_new_graph(rig);
}

void rig_close(struct rig *rig) {
    ggml_backend_free(rig->cpu);
    free_arena(&rig->weights);
    free_arena(&rig->others);
    ggml_free(rig->context);
}

void rig_new_graph(struct rig *rig) {
    rig->graph = ggml_new_graph_custom(rig->context, GRAPH_SIZE, false);
}

bool host_has(enum qt_format_id format) {
    if (format == QT_F16 || format == QT_BF16 || format == QT_F32)
        return true;
    char name[64];
    snprintf(name, sizeof name, "dequantize_row_%s", qt_formats[format].name);
    for (char *c = name; *c; c++)
        *c = *c == 'K' ? 'K' : (char)tolower(*c);
    return dlsym(RTLD_DEFAULT, name);
}

tensor *rig_place(struct arena *arena, tensor *placed) {
    ggml_backend_tensor_alloc(arena->buffer, placed, arena->memory + arena->used);
    arena->used += (ggml_nbytes(placed) + 63) / 64 * 64;
    return placed;
}

tensor *rig_weight(struct rig *rig, enum qt_format_id format, int64_t k, int64_t m, int64_t ne2,
                   int64_t ne3) {
    tensor *weight = ggml_new_tensor_4d(rig->context, qt_formats[format].ggml_type, k, m, ne2, ne3);
    qt_random_weights(format, &rig->seed, rig_place(&rig->weights, weight)->data,
                      k * m * ne2 * ne3);
    return weight;
}

tensor *rig_input(struct rig *rig, int64_t k, int64_t n, int64_t ne2, int64_t ne3) {
    tensor *x = rig_place(&rig->others, ggml_new_tensor_4d(rig->context, GGML_F32, k, n, ne2, ne3));
    qt_random_activations(&rig->seed, x->data, k * n * ne2 * ne3);
    return x;
}

tensor *rig_ids(struct rig *rig, int64_t used, int64_t tokens, int experts) {
    tensor *all = ggml_new_tensor_4d(rig->context, GGML_I32, used + 3, tokens, 1, 1);
    int32_t *ids = rig_place(&rig->others, all)->data;
    for (int64_t i = 0; i < (used + 3) * tokens; i++)
        ids[i] = (int32_t)(qt_random(&rig->seed) % (uint64_t)experts);
    return ggml_view_4d(rig->context, all, used, tokens, 1, 1, all->nb[1], all->nb[2], all->nb[3],
                        0);
}

tensor *rig_add(struct rig *rig, tensor *node) {
    if (!node->view_src)
        memset(rig_place(&rig->others, node)->data, 0xff, ggml_nbytes(node));
    ggml_build_forward_expand(rig->graph, node);
    return node;
}

void rig_add_output(struct rig *rig, tensor *node) {
    ggml_set_output(node);
    ggml_build_forward_expand(rig->graph, node);
}

tensor *rig_product(struct rig *rig, tensor *weight, tensor *x) {
    return rig_add(rig, ggml_mul_mat(rig->context, weight, x));
}

void rig_compute(struct rig *rig) {
    tensor **nodes = ggml_graph_nodes(rig->graph);
    const int count = ggml_graph_n_nodes(rig->graph);
    tensor *before = malloc(count * sizeof *before);
    REQUIRE(before);
    for (int i = 0; i < count; i++)
        memcpy(&before[i], nodes[i], sizeof *before);
    REQUIRE(ggml_backend_graph_compute(rig->cpu, rig->graph) == 0);
    for (int i = 0; i < count; i++)
        REQUIRE(nodes[i]->op == before[i].op &&
                !memcmp(nodes[i]->op_params, before[i].op_params, sizeof before->op_params) &&
                !memcmp(nodes[i]->src, before[i].src, sizeof before->src));
    free(before);
}

static void *at(const tensor *t, int64_t i1, int64_t i2, int64_t i3) {
    return (char *)t->data + i1 * t->nb[1] + i2 * t->nb[2] + i3 * t->nb[3];
}

static bool column_is_right(const tensor *y, bool precise, int64_t i1, int64_t i2, int64_t i3) {
    const tensor *weight = y->src[0], *x = y->src[1], *ids = y->src[2];
    const int64_t w2 = ids ? ((int32_t *)at(ids, i2, 0, 0))[i1] : i2 * weight->ne[2] / y->ne[2];
    const int64_t w3 = i3 * weight->ne[3] / y->ne[3];
    const int format = qt_format_named(ggml_type_name(weight->type));
    for (int64_t row = 0; row < y->ne[0]; row++) {
        struct qt_expected expected = {0};
        if (w2 >= 0)
            expected = (precise ? qt_precise_reference : qt_matmul_reference)(
                format, at(weight, row, w2, w3), at(x, i1 % x->ne[1], i2, i3), x->ne[0]);
        if (!(fabs(((float *)at(y, i1, i2, i3))[row] - expected.value) <= expected.tolerance))
            return false;
    }
    return true;
}

static bool all_are_right(const tensor *product, bool precise) {
    for (int64_t i3 = 0; i3 < product->ne[3]; i3++)
        for (int64_t i2 = 0; i2 < product->ne[2]; i2++)
            for (int64_t i1 = 0; i1 < product->ne[1]; i1++)
                if (!column_is_right(product, precise, i1, i2, i3))
                    return false;
    return true;
}

bool is_right(const tensor *product) {
    return all_are_right(product, false);
}

bool is_precise(const tensor *product) {
    return all_are_right(product, true);
}

// The hook does not stand in for ggml_backend_graph_compute_async.
tensor *stock_result(struct rig *rig, const tensor *node) {
    const int64_t *ne = node->ne;
    tensor *again = ggml_new_tensor_4d(rig->context, node->type, ne[0], ne[1], ne[2], ne[3]);
    again->op = node->op;
    memcpy(again->op_params, node->op_params, sizeof again->op_params);
    memcpy((void *)again->src, (const void *)node->src, sizeof again->src);
    struct ggml_cgraph *graph = ggml_new_graph_custom(rig->context, 32, false);
    ggml_build_forward_expand(graph, rig_place(&rig->others, again));
    REQUIRE(ggml_backend_graph_compute_async(rig->cpu, graph) == 0);
    return again;
}

bool is_stock(struct rig *rig, tensor *node) {
    return !memcmp(stock_result(rig, node)->data, node->data, ggml_nbytes(node));
}

__attribute__((visibility("default"))) void multiply_once(bool expect_taken) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *y =
        rig_product(&rig, rig_weight(&rig, QT_Q4_0, 256, 40, 1, 1), rig_input(&rig, 256, 3, 1, 1));
    rig_compute(&rig);
    // ggml rounds the activations' scales to fp16, so no result is both.
    REQUIRE(is_stock(&rig, y) == !expect_taken && (!expect_taken || is_right(y)));
    rig_close(&rig);
}
