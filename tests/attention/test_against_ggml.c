// Runs FLASH_ATTN_EXT in a real ggml. Its results show that the reference means what ggml means,
// and its errors are the most that a variant's may be.
//
//     test_attention_against_ggml LIBGGML_CPU
#include <dlfcn.h>
#include <math.h>
#include <string.h>

#include "tests/attention/scene.h"

struct context_options {
    size_t bytes;
    void *memory;
    bool allocates_nothing;
};

static void *library;

static void *function(const char *name) {
    void *address = dlsym(library, name);
    if (!address)
        fail_msg("this ggml has no %s", name);
    return address;
}

#define GGML(result, name, ...) ((result(*)(__VA_ARGS__))function("ggml_" #name))

static void *copy_of(void *context, const void *data, enum qt_cache_type type, int64_t a, int64_t b,
                     int64_t c, int64_t d) {
    void *tensor = GGML(void *, new_tensor_4d, void *, int, int64_t, int64_t, int64_t,
                        int64_t)(context, qt_cache_formats[type].ggml_type, a, b, c, d);
    memcpy(GGML(void *, get_data, void *)(tensor), data, qt_cache_bytes(type, a * b * c * d));
    return tensor;
}

// Q, K and V hold a token's heads together, and ggml wants a view with a head's tokens together.
static void *by_head(void *context, void *tensor) {
    return GGML(void *, permute, void *, void *, int, int, int, int)(context, tensor, 0, 2, 1, 3);
}

static void *cache_of(void *context, const struct qt_attention_cache *c, int64_t cells) {
    return by_head(context,
                   copy_of(context, c->data, c->type, c->size, c->heads, cells, c->streams));
}

static void run_in_ggml(const struct scene *s) {
    const struct qt_attention_problem *p = &s->problem;
    void *c =
        GGML(void *, init, struct context_options)((struct context_options){.bytes = 32 << 20});
    void *q = by_head(c, copy_of(c, p->q, QT_CACHE_F32, p->k.size, p->heads, p->n, p->streams));
    void *mask =
        copy_of(c, p->mask.data, QT_CACHE_F16, p->columns, p->n, p->mask.heads, p->mask.streams);
    void *node = GGML(void *, flash_attn_ext, void *, void *, void *, void *, void *, float, float,
                      float)(c, q, cache_of(c, &p->k, p->cells), cache_of(c, &p->v, p->cells), mask,
                             p->scale, p->max_bias, p->softcap);
    if (p->sinks)
        GGML(void, flash_attn_ext_add_sinks, void *, void *)
    (node, copy_of(c, p->sinks, QT_CACHE_F32, p->heads, 1, 1, 1));
    void *graph = GGML(void *, new_graph, void *)(c);
    GGML(void, build_forward_expand, void *, void *)(graph, node);
    assert_int_equal(GGML(int, graph_compute_with_ctx, void *, void *, int)(c, graph, 1), 0);
    memcpy(p->output, GGML(void *, get_data, void *)(node), s->outputs * sizeof(float));
    GGML(void, free, void *)(c);
}

// The root of the mean square, relative to that of the expected outputs.
static double error_of(const struct scene *s) {
    double errors = 0, values = 0;
    for (size_t i = 0; i < s->outputs; i++) {
        errors += pow(s->problem.output[i] - s->expected[i].value, 2);
        values += pow(s->expected[i].value, 2);
    }
    return sqrt(errors / values);
}

// ggml keeps the scale of an int8 query as a half, and the reference does not. So that this is not
// counted against ggml, the queries are ones that both represent exactly.
static void make_queries_exact(const struct qt_attention_problem *p) {
    float *q = (float *)p->q;
    for (int64_t i = 0; i < p->streams * p->n * p->heads * p->k.size; i++)
        q[i] = (i % QT_CACHE_BLOCK ? fmaxf(-127, fminf(127, rintf(q[i] * 32))) : 127) / 32;
}

static void the_reference_means_what_ggml_means(void **state) {
    (void)state;
    static const struct scene_plan plans[] = {
        {.heads = 6, .k_heads = 2, .mask = MASK_WINDOW},
        {.heads = 6, .k_heads = 3, .mask = MASK_BIASED, .max_bias = 8},
        {.heads = 3, .has_sinks = true, .mask = MASK_SCATTERED},
        {.heads = 2, .softcap = 2, .scale = 1, .mask = MASK_BIASED},
        {.heads = 4, .streams = 4, .mask_heads = 2, .mask_streams = 2, .mask = MASK_SCATTERED},
        {.k_size = 64, .v_size = 32},
    };
    for (size_t i = 0; i < QT_COUNT(plans); i++) {
        struct scene_plan plan = plans[i];
        plan.k_type = plan.v_type = QT_CACHE_F32;
        plan.n = 7;
        plan.columns = 70;
        struct scene s = scene_new(plan);
        scene_expect(&s);
        run_in_ggml(&s);
        if (!(error_of(&s) < 1e-5))
            fail_msg("plan %zu: ggml is %.3g from the reference", i, error_of(&s));
        scene_free(&s);
    }
}

// ggml has other code for one token and for many.
static void no_variant_errs_more_than_ggml(void **state) {
    (void)state;
    bool is_worse = false;
    for (int i = 0; i < 2 * QT_CACHE_TYPE_COUNT; i++) {
        const enum qt_cache_type type = i / 2;
        struct scene s =
            scene_new((struct scene_plan){type, type, .k_size = 128, .heads = i % 2 ? 1 : 16,
                                          .n = i % 2 ? 64 : 1, .columns = 1024});
        if (qt_is_quantized(type))
            make_queries_exact(&s.problem);
        scene_expect(&s);
        run_in_ggml(&s);
        const double theirs = error_of(&s);
        assert_true(theirs < 0.01);
        const struct qt_attention_variant *variant;
        for (int next = 0; (variant = next_variant(&s.problem, &next));) {
            scene_run(&s, variant, 1);
            const double ours = error_of(&s);
            print_message("%s, n = %d, %s: %.2g, and ggml %.2g\n", qt_cache_formats[type].name,
                          s.plan.n, variant->candidate.name, ours, theirs);
            is_worse |= !(ours <= theirs);
        }
        scene_free(&s);
    }
    assert_false(is_worse);
}

int main(int argc, char **argv) {
    library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library) {
        print_error("Give the path of a libggml-cpu.so that loads.\n");
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_means_what_ggml_means),
        cmocka_unit_test(no_variant_errs_more_than_ggml),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
