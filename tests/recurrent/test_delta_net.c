// Holds every variant of the delta rule to the float64 reference, between guard pages.
#include <math.h>
#include <string.h>

#include "tests/kernels/harness.h"
#include "tests/support/team.h"
#include "variants/delta_net/delta_net.h"

enum { GAP = 3, STATE = 5, BUFFERS };

// A field that is left 0 takes the default beside it.
struct plan {
    int size, heads, n;           // 32; 1; 1
    int key_heads;                // heads
    int sequences, key_sequences; // 1; sequences
    int snapshots;                // 1
    bool has_channel_gates;
    enum guard guard;
};

struct scene {
    struct qt_delta_problem problem;
    float *buffers[BUFFERS];
    size_t bytes[BUFFERS], outputs;
};

// Vectors have NaNs between them, and about the given length.
static struct qt_delta_input new_input(struct scene *s, int index, struct plan plan, int floats,
                                       int heads, int sequences, float length) {
    const size_t stride = (floats + GAP) * sizeof(float);
    const int vectors = sequences * plan.n * heads;
    s->bytes[index] = vectors * stride - GAP * sizeof(float);
    float *data = s->buffers[index] = guarded_new(s->bytes[index], plan.guard);
    memset(data, 0xff, s->bytes[index]);
    uint64_t seed = index + 1;
    for (float *at = data; at < data + vectors * (floats + GAP) - GAP; at += floats + GAP) {
        qt_random_activations(&seed, at, floats);
        float squares = 0;
        for (int i = 0; i < floats; i++)
            squares += at[i] * at[i];
        for (int i = 0; length && i < floats; i++)
            at[i] *= length / sqrtf(squares);
    }
    return (struct qt_delta_input){data,   heads,          sequences,
                                   stride, heads * stride, (size_t)plan.n * heads * stride};
}

static float *vector_of(struct scene *s, const struct qt_delta_input *input, int head, int token) {
    return (float *)qt_delta_vector(&s->problem, input, 0, head, token);
}

static void set_all(struct scene *s, const struct qt_delta_input *input, int floats, float value) {
    for (int token = 0; token < s->problem.n; token++)
        for (int head = 0; head < s->problem.heads; head++)
            for (int i = 0; i < floats; i++)
                vector_of(s, input, head, token)[i] = value;
}

static struct scene scene_new(struct plan plan) {
    plan.size = plan.size ?: 32, plan.heads = plan.heads ?: 1, plan.n = plan.n ?: 1;
    const int size = plan.size, heads = plan.heads, sequences = plan.sequences ?: 1;
    struct scene s = {.problem = {size, heads, sequences, plan.n, plan.has_channel_gates,
                                  .snapshots = plan.snapshots ?: 1}};
    struct qt_delta_problem *p = &s.problem;
    p->q = new_input(&s, 0, plan, size, plan.key_heads ?: heads, sequences, 3);
    p->k =
        new_input(&s, 1, plan, size, plan.key_heads ?: heads, plan.key_sequences ?: sequences, 1);
    p->v = new_input(&s, 2, plan, size, heads, sequences, 0);
    p->gates = new_input(&s, 3, plan, plan.has_channel_gates ? size : 1, heads, sequences, 0);
    p->betas = new_input(&s, 4, plan, 1, heads, sequences, 0);
    for (size_t i = 0; i < s.bytes[3] / sizeof(float); i++)
        s.buffers[3][i] = -fabsf(s.buffers[3][i]) / 16;
    for (size_t i = 0; i < s.bytes[4] / sizeof(float); i++)
        s.buffers[4][i] = 1 / (1 + expf(s.buffers[4][i]));
    s.bytes[STATE] = qt_delta_state_floats(p) * sizeof(float);
    p->state = s.buffers[STATE] = guarded_new(s.bytes[STATE], plan.guard);
    qt_random_activations(&(uint64_t){9}, s.buffers[STATE], (int64_t)qt_delta_state_floats(p));
    s.outputs = qt_delta_output_floats(p) + p->snapshots * qt_delta_state_floats(p);
    p->output = guarded_new(s.outputs * sizeof(float), plan.guard);
    p->new_states = p->output + qt_delta_output_floats(p);
    return s;
}

struct run {
    const struct qt_candidate *variant;
    const struct qt_delta_problem *problem;
    struct qt_workspace *workspace;
};

static void run_member(const void *shared, int ith, int nth) {
    const struct run *run = shared;
    qt_delta_drive(qt_unit_variant_of(run->variant), run->problem, run->workspace, ith, nth);
}

static void run(const struct scene *s, const struct qt_candidate *variant, int threads) {
    struct qt_workspace *workspace = qt_workspace_new();
    assert_true(qt_delta_reserve(workspace, threads));
    guard_workspace(workspace);
    memset(s->problem.output, 0xff, s->outputs * sizeof(float));
    run_team(run_member, &(struct run){variant, &s->problem, workspace}, threads);
    free_guarded_workspace(workspace);
}

// The reference is slow, so a large scene is checked at a step that meets every row and column.
// The bound allows for the worst roundings. Real ones are far smaller in the root mean square:
// a few for the sums, and one for each token, as a rounded decay is wrong in the same way each
// time.
static void check_and_free(struct scene *s, int threads) {
    const size_t work = s->outputs * s->problem.n * s->problem.size, step = work / 4000000 * 6 + 1;
    const size_t bytes = s->outputs * sizeof(float);
    struct qt_expected *expected = calloc(s->outputs, sizeof *expected);
    void *alone = malloc(bytes);
    for (int i = 0; i < BUFFERS; i++)
        guarded_make_read_only(s->buffers[i], s->bytes[i]);
    for (size_t i = 0; i < s->outputs; i += step)
        expected[i] = qt_delta_expected(&s->problem, i);
    const struct qt_candidate *variant;
    for (int v = 0; !(variant = qt_delta_net_operation.candidate_at(v))->is_handoff; v++) {
        run(s, variant, 1);
        double errors = 0, values = 0;
        for (size_t i = 0; i < s->outputs; i += step) {
            const float got = s->problem.output[i];
            const bool is_unwritten = isinf(expected[i].tolerance) && expected[i].value == 0;
            if (is_unwritten ? !isnan(got) : !is_as_expected(got, expected[i]))
                fail_msg("%s: output %zu is %.9g, not %.9g within %.3g", variant->name, i, got,
                         expected[i].value, expected[i].tolerance);
            errors += isfinite(got) ? pow(got - expected[i].value, 2) : 0;
            values += isfinite(got) ? pow(expected[i].value, 2) : 0;
        }
        if (!(sqrt(errors) <= (double)(16 + s->problem.n) * 0x1p-24 * sqrt(values)))
            fail_msg("%s: the mean error is %.3g", variant->name, sqrt(errors / values));
        memcpy(alone, s->problem.output, bytes);
        run(s, variant, threads);
        assert_memory_equal(alone, s->problem.output, bytes);
    }
    for (int i = 0; i < BUFFERS; i++)
        guarded_free(s->buffers[i], s->bytes[i]);
    guarded_free(s->problem.output, bytes);
    free(expected);
    free(alone);
}

static void check(struct plan plan, int threads) {
    for (int channels = 0; channels < 2; channels++) {
        plan.has_channel_gates = channels;
        plan.guard = channels ? GUARD_BEFORE : GUARD_AFTER;
        struct scene scene = scene_new(plan);
        check_and_free(&scene, threads);
    }
}

static void ragged_chunks_are_right(void **state) {
    (void)state;
    static const int counts[] = {1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 70};
    for (size_t i = 0; i < QT_COUNT(counts); i++)
        check((struct plan){.n = counts[i]}, 2);
}

static void every_head_size_is_right_on_any_threads(void **state) {
    (void)state;
    for (int size = QT_DELTA_GRAIN; size <= QT_DELTA_MAX_SIZE; size += size < 128 ? 32 : 128)
        check((struct plan){size, .n = 3}, size / 32 + 1);
    check((struct plan){64, .heads = 3, .n = 6}, 64);
}

static void heads_and_sequences_share_keys(void **state) {
    (void)state;
    check((struct plan){.heads = 4, .key_heads = 2, .n = 5, .sequences = 4, .key_sequences = 2}, 3);
}

static void snapshots_go_back_token_by_token(void **state) {
    (void)state;
    for (int n = 1; n < 24; n += n < 5 ? 1 : 16)
        check((struct plan){.heads = 2, .n = n, .sequences = 2, .snapshots = 4}, 2);
}

// Each token takes back nearly all that the last one wrote.
static void equal_keys_cancel_without_harm(void **state) {
    (void)state;
    struct scene s = scene_new((struct plan){.n = 100});
    set_all(&s, &s.problem.k, 32, 1 / sqrtf(32));
    set_all(&s, &s.problem.gates, 1, -1e-4f);
    set_all(&s, &s.problem.betas, 1, 0.9f);
    check_and_free(&s, 1);
}

// The quotient of two such decays would overflow.
static void gates_may_be_steep_or_rise(void **state) {
    (void)state;
    static const float gates[] = {-20, -200, -INFINITY, 0.5f, 0, -45, -1e-30f};
    for (int channels = 0; channels < 2; channels++) {
        struct scene s = scene_new((struct plan){.n = 40, .has_channel_gates = channels});
        for (int t = 0; t < 40; t++)
            for (int i = 0; i < (channels ? 32 : 1); i++)
                vector_of(&s, &s.problem.gates, 0, t)[i] = gates[(t / 3 + i) % QT_COUNT(gates)];
        check_and_free(&s, 1);
    }
}

static void one_hot_queries_read_the_state_back(void **state) {
    (void)state;
    struct scene s = scene_new((struct plan){64, .n = 64});
    set_all(&s, &s.problem.q, 64, 0);
    set_all(&s, &s.problem.gates, 1, 0);
    set_all(&s, &s.problem.betas, 1, 0);
    for (int t = 0; t < 64; t++)
        vector_of(&s, &s.problem.q, 0, t)[t] = 8; // which undoes the scale
    const struct qt_candidate *variant;
    for (int v = 0; !(variant = qt_delta_net_operation.candidate_at(v))->is_handoff; v++) {
        run(&s, variant, 2);
        for (int i = 0; i < 64 * 64; i++)
            assert_true(s.problem.output[i] == s.problem.state[i % 64 * 64 + i / 64]);
        assert_memory_equal(s.problem.output + 64 * 64, s.problem.state, s.bytes[STATE]);
    }
    check_and_free(&s, 1);
}

// The reference says which outputs each reaches: none of an earlier token, or of another head.
static void a_nan_reaches_only_what_depends_on_it(void **state) {
    (void)state;
    for (int which = 0; which < 5; which++) {
        struct scene s = scene_new((struct plan){.heads = 2, .n = 12});
        const struct qt_delta_problem *p = &s.problem;
        const struct qt_delta_input *inputs[] = {&p->q, &p->k, &p->v, &p->gates, &p->betas};
        *vector_of(&s, inputs[which], 1, 6) = NAN;
        assert_true(isnan(qt_delta_expected(p, (6 * 2 + 1) * 32).value));
        assert_true(isfinite(qt_delta_expected(p, (5 * 2 + 1) * 32).value));
        check_and_free(&s, 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ragged_chunks_are_right),
        cmocka_unit_test(every_head_size_is_right_on_any_threads),
        cmocka_unit_test(heads_and_sequences_share_keys),
        cmocka_unit_test(snapshots_go_back_token_by_token),
        cmocka_unit_test(equal_keys_cancel_without_harm),
        cmocka_unit_test(gates_may_be_steep_or_rise),
        cmocka_unit_test(one_hot_queries_read_the_state_back),
        cmocka_unit_test(a_nan_reaches_only_what_depends_on_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
