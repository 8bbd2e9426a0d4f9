#include "variants/block/operands.h"

#include <string.h>

#include "variants/matmul/operands.h"
#include "variants/matmul/reference.h"
#include "variants/matmul/scratch.h"
#include "variants/threads/team.h"

enum { GATE, UP, DOWN };

static enum qt_layout layout_of(const struct qt_shape *shape) {
    return qt_formats[shape->format].is_float ? QT_NATIVE : QT_PACKED;
}

static int slices_of(const struct qt_shape *shape) {
    return (int)QT_MAX(shape->sizes[QT_BLOCK_EXPERTS], 1);
}

static size_t in_lines(size_t bytes) {
    return QT_DIV_UP(bytes, QT_LINE) * QT_LINE;
}

static size_t end_of(const struct qt_shape *shape, struct qt_block_matrix matrix) {
    return matrix.native_offset + in_lines(QT_BLOCK_PERIOD * qt_row_bytes(shape->format, matrix.k));
}

struct qt_block_matrix qt_block_matrix_of(const struct qt_shape *shape, int index) {
    const int64_t *sizes = shape->sizes, m = sizes[QT_BLOCK_M], k = sizes[QT_BLOCK_K];
    struct qt_block_matrix matrix = {.m = index ? sizes[QT_BLOCK_OTHER_M] : m, .k = k};
    if (index == DOWN && !sizes[QT_BLOCK_IS_QKV]) {
        const bool has_down = !sizes[QT_BLOCK_EXPERTS] && m % qt_formats[shape->format].block == 0;
        matrix = (struct qt_block_matrix){.m = has_down ? k : 0, .k = has_down ? m : 0};
    }
    matrix.offset = index ? end_of(shape, qt_block_matrix_of(shape, index - 1)) : 0;
    matrix.slice_bytes =
        in_lines(qt_matrix_bytes(shape->format, layout_of(shape), matrix.m, matrix.k));
    matrix.native_offset = matrix.offset + slices_of(shape) * matrix.slice_bytes;
    return matrix;
}

size_t qt_block_stored_bytes(const struct qt_shape *shape, enum qt_hold hold) {
    (void)hold;
    return end_of(shape, qt_block_matrix_of(shape, QT_BLOCK_MATRICES - 1));
}

size_t qt_block_input_bytes(const struct qt_shape *shape, int64_t n) {
    return n * shape->sizes[QT_BLOCK_K] * sizeof(float);
}

static int64_t hidden_rows(const struct qt_shape *shape) {
    return shape->sizes[QT_BLOCK_M] * slices_of(shape);
}

int64_t qt_block_output_rows(const struct qt_shape *shape) {
    if (shape->sizes[QT_BLOCK_IS_QKV])
        return shape->sizes[QT_BLOCK_M] + 2 * shape->sizes[QT_BLOCK_OTHER_M];
    return qt_block_matrix_of(shape, DOWN).m ?: hidden_rows(shape);
}

void qt_block_make_stored(const struct qt_shape *shape, void *stored) {
    const enum qt_layout layout = layout_of(shape);
    memset(stored, 0, qt_block_stored_bytes(shape, QT_HOLD_NATIVE));
    for (int i = 0; i < QT_BLOCK_MATRICES; i++) {
        const struct qt_block_matrix matrix = qt_block_matrix_of(shape, i);
        const int64_t rows = QT_MIN(matrix.m, QT_BLOCK_PERIOD);
        const size_t period = qt_matrix_bytes(shape->format, layout, rows, matrix.k);
        uint8_t *native = (uint8_t *)stored + matrix.native_offset;
        uint8_t *first = (uint8_t *)stored + matrix.offset;
        if (!rows)
            continue;
        qt_random_weights(shape->format, &(uint64_t){i + 1}, native, rows * matrix.k);
        if (layout == QT_NATIVE)
            memcpy(first, native, period);
        else
            qt_pack(shape->format, layout, native, qt_row_bytes(shape->format, matrix.k), rows,
                    matrix.k, first, 0, 1);
        for (size_t at = period; at < matrix.slice_bytes; at += period)
            memcpy(first + at, first, QT_MIN(period, matrix.slice_bytes - at));
        for (int slice = 1; slice < slices_of(shape); slice++)
            memcpy(first + slice * matrix.slice_bytes, first, matrix.slice_bytes);
    }
}

// These are BF16 numbers, so it does not matter whether a variant rounds them to that.
void qt_block_make_input(const struct qt_shape *shape, int64_t n, bool one_hot, void *input) {
    (void)one_hot;
    float *x = input;
    qt_random_activations(&(uint64_t){4}, x, n * shape->sizes[QT_BLOCK_K]);
    for (int64_t i = 0; i < n * shape->sizes[QT_BLOCK_K]; i++)
        x[i] = qt_round_to_bf16(x[i]);
}

// Products use what suits the block's vector unit, so that QTUNE_ISA caps them nearly as it should.
static const struct qt_matmul_variant *product_variant(const struct qt_candidate *variant,
                                                       const struct qt_shape *shape, int64_t n) {
    uint32_t allowed = variant->features ? ~QT_CPU_ON_REQUEST : 0;
    if (variant->features == QT_CPU_AVX2)
        allowed = QT_CPU_AVX2 | QT_CPU_AVXVNNI;
    return qt_matmul_default_variant(shape->format, layout_of(shape), n, allowed, false);
}

static struct qt_block_part part_of(const struct qt_candidate *variant,
                                    const struct qt_shape *shape, int64_t n, int index) {
    const struct qt_block_matrix matrix = qt_block_matrix_of(shape, index);
    return (struct qt_block_part){product_variant(variant, shape, n),
                                  {.format = shape->format,
                                   .m = matrix.m,
                                   .k = matrix.k,
                                   .row_stride = qt_row_bytes(shape->format, matrix.k),
                                   .product_count = slices_of(shape)}};
}

static struct qt_gated_block gated_of(const struct qt_candidate *variant,
                                      const struct qt_shape *shape, int64_t n) {
    struct qt_gated_block block = {part_of(variant, shape, n, GATE), .glu = qt_usual_glu,
                                   .unit = qt_unit_variant_of(variant)->unit,
                                   .down_format = shape->format};
    block.down = block.gate.variant;
    if (qt_fusion_of(variant) != QT_FUSED_WITH_DOWN || !qt_block_matrix_of(shape, DOWN).m ||
        !qt_can_quantize_for(&block, n))
        block.down = NULL;
    return block;
}

// Gate, up and the hidden values lie at the end of the shared scratch, in place of ggml's tensors.
static size_t intermediate_bytes(const struct qt_shape *shape, int64_t n) {
    return shape->sizes[QT_BLOCK_IS_QKV] ? 0 : in_lines(n * hidden_rows(shape) * sizeof(float));
}

bool qt_block_reserve(const struct qt_candidate *variant, const struct qt_shape *shape, int64_t n,
                      struct qt_workspace *workspace, int threads) {
    struct qt_scratch_size size = {0};
    if (!shape->sizes[QT_BLOCK_IS_QKV]) {
        const struct qt_gated_block block = gated_of(variant, shape, n);
        size = qt_gated_scratch(&block);
    }
    for (int i = 0; i < QT_BLOCK_MATRICES; i++) {
        const struct qt_block_part part = part_of(variant, shape, n, i);
        if (!part.problem.m)
            continue;
        const struct qt_matmul_scratch scratch =
            qt_matmul_scratch_of(part.variant, shape->format, part.problem.k);
        size.own = QT_MAX(size.own, scratch.own_bytes);
        size.shared = QT_MAX(size.shared, scratch.shared_bytes);
    }
    return qt_workspace_reserve(workspace, size.own,
                                in_lines(size.shared) + 3 * intermediate_bytes(shape, n), threads);
}

// One thread's run of one variant.
struct run {
    const struct qt_candidate *variant;
    const struct qt_operands *operands;
    struct qt_workspace *workspace;
    int ith, nth;
    struct qt_product products[QT_BLOCK_MATRICES][QT_MAX_SAMPLED_EXPERTS];
};

static struct qt_block_part bind(struct run *run, int index, const float *x, float *y,
                                 int64_t y_stride) {
    const struct qt_operands *operands = run->operands;
    const struct qt_block_matrix matrix = qt_block_matrix_of(&operands->shape, index);
    struct qt_block_part part = part_of(run->variant, &operands->shape, operands->n, index);
    part.problem.products = run->products[index];
    part.problem.sources = (struct qt_sources){x, operands->n, matrix.k};
    for (int i = 0; i < part.problem.product_count; i++)
        run->products[index][i] = (struct qt_product){(const uint8_t *)operands->stored +
                                                          matrix.offset + i * matrix.slice_bytes,
                                                      operands->n,
                                                      x,
                                                      y ? y + i * matrix.m : NULL,
                                                      .x_stride = matrix.k,
                                                      .y_stride = y_stride};
    return part;
}

// As in a graph, the columns are quantized once for all of them, and a barrier lies between two.
static void run_in_turn(const struct run *run, struct qt_block_part *parts, int count) {
    const uint64_t tag = run->workspace->counters->members[run->ith].clock + 1;
    for (int i = 0; i < count; i++) {
        if (i)
            qt_barrier(run->workspace, run->nth);
        parts[i].problem.activation_tag = tag;
        qt_matmul_run(parts[i].variant, &parts[i].problem, run->workspace, run->ith, run->nth);
    }
}

static void run_qkv(struct run *run) {
    const struct qt_operands *operands = run->operands;
    struct qt_block_part parts[QT_BLOCK_MATRICES];
    float *y = operands->output;
    for (int i = 0; i < QT_BLOCK_MATRICES; y += parts[i++].problem.m)
        parts[i] = bind(run, i, operands->input, y, qt_block_output_rows(&operands->shape));
    if (qt_fusion_of(run->variant) == QT_SEPARATE)
        run_in_turn(run, parts, QT_BLOCK_MATRICES);
    else
        qt_run_side_by_side(parts, QT_BLOCK_MATRICES, run->workspace, run->ith, run->nth);
}

static float *intermediate(const struct run *run, int index) {
    const size_t bytes = intermediate_bytes(&run->operands->shape, run->operands->n);
    const size_t end = run->workspace->shared_bytes / QT_LINE * QT_LINE;
    return (float *)(run->workspace->shared + end - (index + 1) * bytes);
}

// ggml gives each thread a run of a GLU's columns.
static void run_glu_apart(struct run *run, float *hidden) {
    const int64_t rows = hidden_rows(&run->operands->shape), n = run->operands->n;
    float *gate = intermediate(run, GATE), *up = intermediate(run, UP);
    struct qt_block_part parts[] = {bind(run, GATE, run->operands->input, gate, rows),
                                    bind(run, UP, run->operands->input, up, rows)};
    run_in_turn(run, parts, QT_COUNT(parts));
    qt_barrier(run->workspace, run->nth);
    for (int64_t c = n * run->ith / run->nth; c < n * (run->ith + 1) / run->nth; c++)
        qt_apply_glu(qt_unit_variant_of(run->variant)->unit, &qt_usual_glu, gate + c * rows,
                     up + c * rows, hidden + c * rows, (int)rows);
}

static void run_feed_forward(struct run *run) {
    const struct qt_operands *operands = run->operands;
    const int64_t down_rows = qt_block_matrix_of(&operands->shape, DOWN).m;
    float *hidden = down_rows ? intermediate(run, DOWN) : operands->output;
    struct qt_gated_block block = gated_of(run->variant, &operands->shape, operands->n);
    if (qt_fusion_of(run->variant) == QT_SEPARATE) {
        run_glu_apart(run, hidden);
    } else {
        block.gate = bind(run, GATE, operands->input, block.down ? NULL : hidden,
                          hidden_rows(&operands->shape));
        block.gate_weights = operands->stored;
        block.up_weights =
            (const uint8_t *)operands->stored + qt_block_matrix_of(&operands->shape, UP).offset;
        qt_run_gated(&block, run->products[GATE], run->workspace, run->ith, run->nth);
    }
    if (!down_rows)
        return;
    qt_barrier(run->workspace, run->nth);
    struct qt_block_part down = bind(run, DOWN, hidden, operands->output, down_rows);
    down.problem.is_quantized = block.down;
    qt_matmul_run(down.variant, &down.problem, run->workspace, run->ith, run->nth);
}

void qt_block_run(const struct qt_candidate *variant, const struct qt_operands *operands,
                  struct qt_workspace *workspace, int ith, int nth) {
    struct run run;
    run.variant = variant, run.operands = operands, run.workspace = workspace;
    run.ith = ith, run.nth = nth;
    (operands->shape.sizes[QT_BLOCK_IS_QKV] ? run_qkv : run_feed_forward)(&run);
}
