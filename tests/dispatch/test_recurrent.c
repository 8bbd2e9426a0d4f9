// The hook's delta rule and convolution against ggml's own, on a real ggml.
#include "tests/dispatch/child.h"
#include "tests/dispatch/disguise.h"
#include "tests/dispatch/rig.h"

#include <math.h>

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

static tensor *delta_net(struct rig *rig, int size, int n, bool channel_gates) {
    tensor *state = ggml_flash_attn_ext_rows ? rig_input(rig, size, size, HEADS, SEQUENCES)
                                             : rig_input(rig, size * size * HEADS, 1, SEQUENCES, 1);
    return rig_add(
        rig, ggml_gated_delta_net(
                 rig->context, rig_input(rig, size, 2, n, SEQUENCES),
                 scaled(rig_input(rig, size, 2, n, SEQUENCES), 0.1f, false),
                 ggml_permute(rig->context, rig_input(rig, size, n, HEADS, SEQUENCES), 0, 2, 1, 3),
                 scaled(rig_input(rig, channel_gates ? size : 1, HEADS, n, SEQUENCES), -0.1f, true),
                 scaled(rig_input(rig, 1, HEADS, n, SEQUENCES), 0.3f, true), state, 1));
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_ggml),
        cmocka_unit_test(declines_what_it_does_not_know),
        cmocka_unit_test(declines_where_ggml_means_something_else),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
