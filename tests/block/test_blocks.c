// Fused blocks must give the bits of their separate products, with every variant of those. Operands
// and scratch touch guard pages. The arguments are those of tests/kernels/selection.h.
#include <math.h>
#include <string.h>

#include "tests/kernels/harness.h"
#include "tests/kernels/selection.h"
#include "tests/support/team.h"
#include "variants/block/block.h"

static const struct qt_glu swiglu = {.kind = QT_SWIGLU};

static int best_unit(void) {
    return qt_unit_variant_of(qt_block_operation.candidate_at(0))->unit;
}

struct bound {
    struct qt_product product;
    struct qt_block_part part;
};

// The trial's weights and outputs, by the columns of `input`.
static void bind(struct bound *b, struct trial *t, const struct qt_matmul_variant *variant,
                 const struct trial *input) {
    b->product = (struct qt_product){trial_weights(t, variant->layout),
                                     t->n,
                                     input->x,
                                     t->y,
                                     .x_stride = input->x_stride,
                                     .y_stride = t->y_stride};
    b->part = (struct qt_block_part){
        variant, {t->format, t->m, t->k, t->row_stride, &b->product, .product_count = 1}};
}

static size_t output_bytes(const struct trial *t) {
    return ((t->n - 1) * t->y_stride + t->m) * sizeof(float);
}

static void spoil(struct trial *t) {
    memset(t->y, 0xff, output_bytes(t));
}

static void run_alone(struct trial *t, const struct bound *b) {
    struct qt_workspace *workspace = qt_workspace_new();
    spoil(t);
    run_on_threads(b->part.variant, &b->part.problem, workspace, 1);
    qt_workspace_free(workspace);
}

// Takes the outputs away.
static float *keep(struct trial *t) {
    float *kept = memcpy(malloc(output_bytes(t)), t->y, output_bytes(t));
    spoil(t);
    return kept;
}

static void require_bits(const struct trial *t, const float *kept, const char *name, int threads) {
    if (memcmp(t->y, kept, output_bytes(t)) != 0)
        fail_msg("%s on %s, n = %d, %d threads: other bits than apart", name,
                 qt_formats[t->format].name, (int)t->n, threads);
}

struct run {
    struct qt_workspace *workspace;
    struct qt_block_part parts[QT_MAX_SIDE_BY_SIDE];
    struct qt_gated_block block;
};

static void run_side_by_side(const void *shared, int ith, int nth) {
    const struct run *run = shared;
    qt_run_side_by_side(run->parts, QT_MAX_SIDE_BY_SIDE, run->workspace, ith, nth);
}

// Down is the first of the parts.
static void run_gated(const void *shared, int ith, int nth) {
    const struct run *run = shared;
    struct qt_product own = *run->block.gate.problem.products;
    qt_run_gated(&run->block, &own, run->workspace, ith, nth);
    if (!run->block.down)
        return;
    qt_barrier(run->workspace, nth);
    qt_matmul_run(run->parts->variant, &run->parts->problem, run->workspace, ith, nth);
}

static void run_fused(team_fn *function, struct run *run, int threads) {
    run->workspace = qt_workspace_new();
    for (const struct qt_block_part *p = run->parts; p < run->parts + 3 && p->variant; p++)
        assert_true(qt_matmul_reserve(run->workspace, p->variant, p->problem.format, p->problem.k,
                                      threads));
    if (function == run_gated) {
        const struct qt_scratch_size size = qt_gated_scratch(&run->block);
        assert_true(qt_workspace_reserve(run->workspace, size.own, size.shared, threads));
    }
    guard_workspace(run->workspace);
    run_team(function, run, threads);
    free_guarded_workspace(run->workspace);
}

// The first column is one-hot, and the second has a NaN.
static struct trial new_first(enum qt_format_id format, int64_t m, int64_t n, int64_t k) {
    struct trial t = trial_new(format, m, n, k);
    if (n > 2) {
        memset(t.x, 0, k * sizeof(float));
        t.x[k / 3] = 1;
        t.x[t.x_stride + 5] = NAN;
    }
    return t;
}

static enum qt_format_id neighbour_of(const struct qt_matmul_variant *v, enum qt_format_id format) {
    for (int other = next_format(-1); other >= 0; other = next_format(other))
        if (other != (int)format && v->candidate.formats[other] &&
            qt_can_run_side_by_side(v, format, v, other))
            return other;
    return format;
}

static void check_side_by_side(const struct qt_matmul_variant *v, enum qt_format_id format, int n,
                               int threads) {
    const int k = n == 1 ? 1280 : 256; // which a variant may split
    struct trial t[] = {new_first(format, 83, n, k), trial_new(format, 19, n, k),
                        trial_new(neighbour_of(v, format), 33, n, k)};
    struct bound bound[QT_COUNT(t)];
    float *apart[QT_COUNT(t)];
    struct run run;
    for (size_t i = 0; i < QT_COUNT(t); i++) {
        bind(&bound[i], &t[i], v, &t[0]);
        run_alone(&t[i], &bound[i]);
        apart[i] = keep(&t[i]);
        run.parts[i] = bound[i].part;
    }
    run_fused(run_side_by_side, &run, threads);
    for (size_t i = 0; i < QT_COUNT(t); i++) {
        require_bits(&t[i], apart[i], v->candidate.name, threads);
        free(apart[i]);
        trial_free(&t[i]);
    }
}

// Leaves the GLU's outputs as the gate's.
static void run_glu_apart(struct trial *gate, struct trial *up, const struct bound bound[2]) {
    run_alone(gate, &bound[0]);
    run_alone(up, &bound[1]);
    for (int64_t c = 0; c < gate->n; c++) {
        float *y = gate->y + c * gate->y_stride;
        qt_apply_glu(best_unit(), &swiglu, y, up->y + c * up->y_stride, y, (int)gate->m);
    }
}

static struct qt_gated_block block_of(const struct bound bound[2]) {
    return (struct qt_gated_block){bound[0].part, bound[0].product.weights,
                                   bound[1].product.weights, swiglu, .unit = best_unit()};
}

// Up has a row more than is used, since weights are drawn by their shape.
static void check_gated(const struct qt_matmul_variant *v, enum qt_format_id format, int n,
                        int threads) {
    const int m = n == 1 ? 301 : 101, k = n == 1 ? 1280 : 256;
    struct trial gate = new_first(format, m, n, k), up = trial_new(format, m + 1, n, k);
    struct bound bound[2];
    bind(&bound[0], &gate, v, &gate);
    bind(&bound[1], &up, v, &gate);
    run_glu_apart(&gate, &up, bound);
    float *apart = keep(&gate);
    struct run run = {.block = block_of(bound)};
    run_fused(run_gated, &run, threads);
    require_bits(&gate, apart, v->candidate.name, threads);

    // Again with the outputs over the input, whose gaps are as theirs.
    run.block.endangered_floats = (n - 1) * gate.x_stride + k;
    const size_t input_bytes = run.block.endangered_floats * sizeof(float);
    float *shared = guarded_new(input_bytes, GUARD_AFTER);
    bound[0].product.x = bound[0].product.y = memcpy(shared, gate.x, input_bytes);
    run_fused(run_gated, &run, threads);
    for (int c = 0; c < n; c++)
        assert_memory_equal(shared + c * gate.y_stride, apart + c * gate.y_stride,
                            m * sizeof(float));
    guarded_free(shared, input_bytes);
    free(apart);
    trial_free(&gate);
    trial_free(&up);
}

static int blocks_with_down;

// Down has the next format that its variant takes, and a ragged last superblock where it can.
static void check_with_down(const struct qt_matmul_variant *v, enum qt_format_id format, int n,
                            int threads) {
    int down_format = next_format(format);
    if (down_format < 0 || !v->candidate.formats[down_format])
        down_format = format;
    const int m = QT_SUPERBLOCK + QT_MAX(qt_formats[down_format].block, 32);
    struct trial gate = new_first(format, m, n, 256), up = trial_new(format, m + 1, n, 256);
    struct trial down = trial_new(down_format, 21, n, m);
    struct bound bound[3];
    bind(&bound[0], &gate, v, &gate);
    bind(&bound[1], &up, v, &gate);
    bind(&bound[2], &down, v, &(struct trial){.x = gate.y, .x_stride = gate.y_stride});
    struct run run = {.parts = {bound[2].part}, .block = block_of(bound)};
    run.parts->problem.is_quantized = true;
    run.block.down = v;
    run.block.down_format = down_format;
    if (qt_can_quantize_for(&run.block, n)) {
        run_glu_apart(&gate, &up, bound);
        run_alone(&down, &bound[2]);
        float *apart = keep(&down);
        spoil(&gate);
        bound[0].product.y = NULL;
        run_fused(run_gated, &run, threads);
        require_bits(&down, apart, v->candidate.name, threads);
        free(apart);
        blocks_with_down++;
    }
    trial_free(&gate);
    trial_free(&up);
    trial_free(&down);
}

// Each variant meets each size with one format, and each format with one size.
static void check_all(void (*check)(const struct qt_matmul_variant *, enum qt_format_id, int, int),
                      int least_n) {
    const int sizes[][2] = {{least_n, 3}, {13, 2}, {35, 7}, {least_n + 1, 1}};
    int turn = 0;
    for (int format = next_format(-1); format >= 0; format = next_format(format), turn++) {
        const struct qt_matmul_variant *v;
        for (int index = 0; (v = next_variant(format, &index));)
            for (size_t i = 0; i < QT_COUNT(sizes); i++)
                if (qt_formats[format].is_float || i == (turn + index) % QT_COUNT(sizes))
                    check(v, format, sizes[i][0], sizes[i][1]);
    }
}

static void products_side_by_side_keep_their_bits(void **state) {
    (void)state;
    check_all(check_side_by_side, 1);
}

static void gate_and_up_keep_their_bits(void **state) {
    (void)state;
    check_all(check_gated, 1);
}

static void down_keeps_its_bits(void **state) {
    (void)state;
    blocks_with_down = 0;
    check_all(check_with_down, 3);
    assert_true(blocks_with_down > 0);
}

// More columns than one round holds, and more threads than there are pieces.
static void many_columns_and_threads_change_no_bit(void **state) {
    (void)state;
    const enum qt_format_id format = next_format(-1);
    const struct qt_matmul_variant *v = next_variant(format, &(int){0});
    check_side_by_side(v, format, 530, 5);
    check_gated(v, format, 530, 5);
    check_with_down(v, format, 70, 64);
    check_side_by_side(v, format, 1, 64);
    check_gated(v, format, 1, 64);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_side_by_side_keep_their_bits),
        cmocka_unit_test(gate_and_up_keep_their_bits),
        cmocka_unit_test(down_keeps_its_bits),
        cmocka_unit_test(many_columns_and_threads_change_no_bit),
    };
    if (!select_from_arguments(argc, argv, tests, QT_COUNT(tests)) ||
        cmocka_run_group_tests(tests, NULL, NULL))
        return 1;
    select_floating_point();
    return !select_from_arguments(argc, argv, tests, QT_COUNT(tests)) ||
           cmocka_run_group_tests(tests, NULL, NULL);
}
