// The hook's delta rule and convolution against ggml's own, on a real ggml.
#include "tests/dispatch/child.h"
#include "tests/dispatch/disguise.h"
#include "tests/dispatch/rig.h"

#include <math.h>
#include <string.h>

// Older versions lack the first, and do not read its last argument. Those with the second want the
// state in four dimensions.
__attribute__((weak, visibility("default"))) tensor *
ggml_gated_delta_net(context *, tensor *q, tensor *k, tensor *v, tensor *gates, tensor *betas,
                     tensor *state, int64_t snapshots);
__attribute__((weak, visibility("default"))) void ggml_flash_attn_ext_rows(void);

enum { HEADS = 4, SEQUENCES = 2 };

static tensor *scaled(tensor *x, float factor, bool is_gate) {
    for (float *at = x->data, *end = at + ggml_nbytes(x) / sizeof *at; at < end; at++)
        *at = factor * (is_gate ? fabsf(*at) : *at);
    return x;
}

static tensor *new_delta_net(struct rig *rig, tensor *flat, int size, int n, bool channel_gates) {
    context *c = rig->context;
    tensor *state = ggml_flash_attn_ext_rows
                        ? ggml_reshape_4d(c, flat, size, size, HEADS, SEQUENCES)
                        : ggml_reshape_4d(c, flat, flat->ne[0], 1, SEQUENCES, 1);
    tensor *q = rig_input(rig, size, 2, n, SEQUENCES);
    tensor *k = scaled(rig_input(rig, size, 2, n, SEQUENCES), 0.1f, false);
    tensor *v = ggml_permute(c, rig_input(rig, size, n, HEADS, SEQUENCES), 0, 2, 1, 3);
    tensor *gates =
        scaled(rig_input(rig, channel_gates ? size : 1, HEADS, n, SEQUENCES), -0.1f, true);
    tensor *betas = scaled(rig_input(rig, 1, HEADS, n, SEQUENCES), 0.3f, true);
    return ggml_gated_delta_net(c, q, k, v, gates, betas, state, 1);
}

static tensor *delta_net(struct rig *rig, int size, int n, bool channel_gates) {
    tensor *state = rig_input(rig, size * size * HEADS, SEQUENCES, 1, 1);
    return rig_add(rig, new_delta_net(rig, state, size, n, channel_gates));
}

static void require_agreement(struct rig *rig, const tensor *y) {
    const float *ours = y->data, *theirs = stock_result(rig, y)->data;
    double difference = 0, size = 0;
    for (size_t i = 0; i < ggml_nbytes(y) / sizeof *ours; i++) {
        difference += pow(ours[i] - theirs[i], 2);
        size += pow(ours[i], 2);
    }
    REQUIRE(sqrt(difference / size) < 1e-6);
}

static void recurrent_layers(void) {
    for (int i = 0; i < 4; i++) {
        const int n = i % 2 ? 37 : 1, channels = 70;
        struct rig rig;
        rig_open(&rig, THREADS(3));
        tensor *y = delta_net(&rig, i / 2 ? 32 : 64, n, i / 2);
        tensor *tokens =
            ggml_permute(rig.context, rig_input(&rig, channels, n, SEQUENCES, 1), 1, 0, 2, 3);
        tensor *windows = rig_add(
            &rig, ggml_concat(rig.context, rig_input(&rig, 3, channels, SEQUENCES, 1), tokens, 0));
        tensor *filtered =
            rig_add(&rig, ggml_ssm_conv(rig.context, windows, rig_input(&rig, 4, channels, 1, 1)));
        rig_compute(&rig);
        require_agreement(&rig, y);
        require_agreement(&rig, filtered);
        REQUIRE(is_stock(&rig, windows));
        rig_close(&rig);
    }
}

static void agrees_with_ggml(void **state) {
    (void)state;
    assert_true(ggml_gated_delta_net != NULL);
    static const char *const families[] = {"QTUNE_VARIANT=delta-chunked",
                                           "QTUNE_VARIANT=delta-recurrent"};
    for (size_t i = 0; i < QT_COUNT(families); i++) {
        RUN(recurrent_layers, families[i], "QTUNE_CHECK=50");
        assert_int_equal(counted("operations.delta_net.check.outputs"), 4 * 50);
        assert_int_equal(counted("operations.delta_net.check.failures"), 0);
    }
    RUN(recurrent_layers, "QTUNE_VARIANT=convolution", "QTUNE_CHECK=50");
    assert_int_equal(counted("operations.convolution.check.outputs"), 8 * 50);
    assert_int_equal(counted("operations.convolution.check.failures"), 0);
}

static void unknown_nodes(void) {
    struct rig rig;
    rig_open(&rig, THREADS(2));
    tensor *left[] = {delta_net(&rig, 32, 2, false), delta_net(&rig, 32, 2, false),
                      delta_net(&rig, 24, 2, false)};
    left[0]->op_params[1] = 1;
    left[1]->src[6] = left[1]->src[0];
    rig_compute(&rig);
    for (size_t i = 0; i < QT_COUNT(left); i++)
        REQUIRE(is_stock(&rig, left[i]));
    rig_close(&rig);
}

static void declines_what_it_does_not_know(void **state) {
    (void)state;
    RUN(unknown_nodes, "QTUNE_VARIANT=delta");
    assert_int_equal(counted("operations.delta_net.handoffs.unsupported"), 3);
}

static void another_meaning(void) {
    disguise.transposed_states = true;
    struct rig rig;
    rig_open(&rig, THREADS(2));
    delta_net(&rig, 32, 2, false);
    rig_compute(&rig);
    rig_compute(&rig);
    rig_close(&rig);
}

static void declines_where_ggml_means_something_else(void **state) {
    (void)state;
    RUN(another_meaning, "QTUNE_VARIANT=delta");
    assert_int_equal(counted("operations.delta_net.taken"), 0);
    assert_int_equal(counted("operations.delta_net.handoffs.unsupported"), 2);
}

enum { SIZE = 32, STATE = SIZE * SIZE * HEADS, CELLS = 4, TOKENS = 2 };
enum { OUTPUTS = SIZE * HEADS * TOKENS * SEQUENCES };

struct update {
    int32_t from[SEQUENCES];
    int to; // the first of the cells that get the new states
    bool old_is_read_again, new_is_read_again;
    bool skips_gather, skips_store;
};

struct outcome {
    float cache[CELLS][STATE], outputs[OUTPUTS], extra[2];
    bool skipped_gather, skipped_store;
};

static float last_of(const tensor *t) {
    return ((const float *)t->data)[ggml_nbytes(t) / sizeof(float) - 1];
}

static tensor *doubled(struct rig *rig, tensor *t, int64_t first, int64_t count) {
    tensor *view = ggml_view_1d(rig->context, t, count, first * sizeof(float));
    tensor *sum = ggml_add(rig->context, view, view);
    rig_add_output(rig, sum);
    return sum;
}

// As llama.cpp builds a layer. A copy that is skipped leaves the NaNs in its memory.
static void update_cache(const struct update *u, bool keep_copies, struct outcome *out) {
    struct rig rig;
    rig_open(&rig, THREADS(3));
    context *c = rig.context;
    tensor *cache = rig_input(&rig, STATE, CELLS, 1, 1);
    tensor *ids = rig_place(&rig.others, ggml_new_tensor_4d(c, GGML_I32, SEQUENCES, 1, 1, 1));
    ggml_set_input(ids);
    memcpy(ids->data, u->from, sizeof u->from);
    tensor *gather = ggml_get_rows(c, cache, ids);
    tensor *y = new_delta_net(&rig, gather, SIZE, TOKENS, false);
    tensor *states = ggml_view_1d(c, y, SEQUENCES * STATE, OUTPUTS * sizeof(float));
    tensor *cells = ggml_view_1d(c, cache, SEQUENCES * STATE, u->to * cache->nb[1]);
    ggml_build_forward_expand(rig.graph, ggml_cpy(c, states, cells));
    tensor *extra[] = {u->old_is_read_again ? doubled(&rig, gather, 0, 1) : NULL,
                       u->new_is_read_again ? doubled(&rig, y, OUTPUTS, 1) : NULL};
    tensor *outputs = doubled(&rig, y, 0, OUTPUTS);
    if (keep_copies) {
        ggml_set_output(gather);
        ggml_set_output(y);
    }
    struct ggml_backend_sched *sched = ggml_backend_sched_new(&rig.cpu, NULL, 1, 64, false, true);
    REQUIRE(ggml_backend_sched_alloc_graph(sched, rig.graph));
    memset(gather->data, 0xff, ggml_nbytes(gather));
    memset(y->data, 0xff, ggml_nbytes(y));
    for (int round = 0; round < 2; round++)
        REQUIRE(ggml_backend_sched_graph_compute(sched, rig.graph) == 0);
    memcpy(out->cache, cache->data, sizeof out->cache);
    memcpy(out->outputs, outputs->data, sizeof out->outputs);
    for (int i = 0; i < 2; i++)
        out->extra[i] = extra[i] ? last_of(extra[i]) : 0;
    out->skipped_gather = isnan(last_of(gather));
    out->skipped_store = isnan(last_of(y));
    ggml_backend_sched_free(sched);
    rig_close(&rig);
}

static void cache_updates(void) {
    static const struct update updates[] = {
        {{1, 2}, 1, .skips_gather = true, .skips_store = true},
        {{0, 1}, 2, .skips_gather = true, .skips_store = true},
        {{0, 1}, 1, .skips_store = true}, // one sequence's new cell is the other's old one
        {{2, 1}, 1, .skips_store = true},
        {{1, 1}, 1, .skips_store = true},
        {{1, 2}, 1, .old_is_read_again = true, .skips_store = true},
        {{1, 2}, 1, .new_is_read_again = true, .skips_gather = true}};
    static struct outcome direct, copied;
    for (const struct update *u = updates; u < updates + QT_COUNT(updates); u++) {
        update_cache(u, false, &direct);
        update_cache(u, true, &copied);
        REQUIRE(!copied.skipped_gather && !copied.skipped_store);
        REQUIRE(direct.skipped_gather == u->skips_gather && direct.skipped_store == u->skips_store);
        REQUIRE(
            !memcmp((char *)&direct, (char *)&copied, offsetof(struct outcome, skipped_gather)));
    }
}

static void updates_the_cache_directly_where_nothing_can_tell(void **state) {
    (void)state;
    RUN(cache_updates, "QTUNE_VARIANT=delta-recurrent");
    RUN(cache_updates, "QTUNE_VARIANT=delta-chunked");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_ggml),
        cmocka_unit_test(updates_the_cache_directly_where_nothing_can_tell),
        cmocka_unit_test(declines_what_it_does_not_know),
        cmocka_unit_test(declines_where_ggml_means_something_else),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
