// Gate, up and their GLU in one pass. A thread multiplies the same piece of both matrices into its
// own scratch, so that only the GLU's outputs leave its cache, as floats or quantized for down.
//
//     shared scratch:  | down's columns | a copy of the input | the driver's |
//     own scratch:     | the driver's | hidden: [column][a band of rows] | up: [column][a stack] |
#include <string.h>

#include "variants/block/block.h"
#include "variants/matmul/driver.h"

static const struct qt_glu_kernel *const kernels[] = {QT_FOR_UNITS(qt_glu_kernel)};

enum { PAGE = 4096 };

struct layout {
    int stack_rows;    // that one multiply gets
    int band_rows;     // that are finished together: down is quantized by superblocks
    int hidden_stride; // floats; no power of two, at which the columns would share cache sets
    size_t down_tile_bytes;
    size_t copy, driver, shared_bytes;
    size_t hidden, up, own_bytes;
};

static struct layout layout_of(const struct qt_gated_block *block) {
    const struct qt_matmul_variant *variant = block->gate.variant;
    const struct qt_matmul_problem *problem = &block->gate.problem;
    const struct qt_kernel *kernel = &variant->kernels[problem->format];
    const struct qt_matmul_scratch scratch =
        qt_matmul_scratch_of(variant, problem->format, problem->k);
    struct layout l = {.stack_rows = variant->stack * kernel->rows};
    l.band_rows = block->down ? QT_SUPERBLOCK : l.stack_rows;
    l.hidden_stride = l.band_rows + QT_TILE_ROWS;
    if (block->down) {
        const struct qt_matmul_scratch down =
            qt_matmul_scratch_of(block->down, block->down_format, problem->m);
        l.down_tile_bytes = down.tile_bytes;
        l.copy = down.tiles * down.tile_bytes;
    }
    l.driver = QT_DIV_UP(l.copy + block->endangered_floats * sizeof(float), PAGE) * PAGE;
    l.shared_bytes = l.driver + scratch.shared_bytes;
    const size_t columns = (size_t)QT_MAX(scratch.tiles, scratch.own_tiles) * kernel->columns;
    l.hidden = scratch.own_bytes;
    l.up = l.hidden + columns * l.hidden_stride * sizeof(float);
    l.own_bytes = l.up + columns * (l.stack_rows + QT_TILE_ROWS) * sizeof(float);
    return l;
}

bool qt_can_quantize_for(const struct qt_gated_block *block, int64_t n) {
    const struct qt_matmul_problem *problem = &block->gate.problem;
    const struct qt_kernel *kernel = &block->gate.variant->kernels[problem->format];
    return QT_SUPERBLOCK % kernel->rows == 0 &&
           kernel->columns % block->down->kernels[block->down_format].columns == 0 &&
           qt_takes_quantized(block->down, block->down_format, problem->m, n);
}

struct qt_scratch_size qt_gated_scratch(const struct qt_gated_block *block) {
    const struct layout layout = layout_of(block);
    return (struct qt_scratch_size){layout.own_bytes, layout.shared_bytes};
}

void qt_apply_glu(int unit, const struct qt_glu *glu, const float *gate, const float *up,
                  float *out, int count) {
    kernels[unit]->apply(glu, gate, up, out, count);
}

struct gated {
    struct qt_matmul_relay relay; // first, so that the relay is this
    const struct qt_gated_block *block;
    struct layout layout;
    uint8_t *down_tiles;
};

// Multiplies the piece's columns by other weights, into a buffer that starts at its first output.
static void multiply_into(const struct qt_pass *pass, struct qt_matmul_piece piece,
                          const uint8_t *activations, uintptr_t weights, float *buffer,
                          int stride) {
    const struct qt_product product = {.weights = (const void *)weights,
                                       .y = buffer,
                                       .y_stride = stride,
                                       .y_first_row = piece.first_row};
    piece.block.product = &product;
    piece.block.first = 0;
    qt_multiply_piece(pass, &piece, activations);
}

static void finish_stack(const struct gated *g, const struct qt_pass *pass,
                         const struct qt_matmul_piece *piece, const uint8_t *activations,
                         float *hidden) {
    const struct qt_gated_block *block = g->block;
    const struct qt_product *product = piece->block.product;
    const int stride = g->layout.hidden_stride, up_stride = g->layout.stack_rows + QT_TILE_ROWS;
    const uintptr_t gate = (uintptr_t)product->weights;
    float *up = (float *)(pass->own + g->layout.up);
    multiply_into(pass, *piece, activations, gate, hidden, stride);
    multiply_into(pass, *piece, activations,
                  gate + ((uintptr_t)block->up_weights - (uintptr_t)block->gate_weights), up,
                  up_stride);
    for (int c = 0; c < piece->block.columns; c++, hidden += stride, up += up_stride) {
        float *y = product->y ? qt_output_column(product, piece->block.first + c) + piece->first_row
                              : NULL;
        qt_apply_glu(block->unit, &block->glu, hidden, up, block->down ? hidden : y, piece->rows);
        if (block->down && y)
            memcpy(y, hidden, piece->rows * sizeof(float));
    }
}

static void quantize_band(const struct gated *g, const struct qt_column_block *columns, int64_t top,
                          int rows, const float *hidden) {
    const struct qt_kernel *kernel = &g->block->down->kernels[g->block->down_format];
    uint8_t *out = g->down_tiles + columns->first / kernel->columns * g->layout.down_tile_bytes +
                   top / QT_SUPERBLOCK * kernel->activation_bytes;
    for (int first = 0; first < columns->columns; first += kernel->columns) {
        const int count = QT_MIN(columns->columns - first, kernel->columns);
        const float *x[QT_MAX_COLUMNS];
        for (int c = 0; c < count; c++)
            x[c] = hidden + (first + c) * g->layout.hidden_stride;
        kernel->quantize(&qt_formats[g->block->down_format], x, count, rows, out);
        out += g->layout.down_tile_bytes;
    }
}

static void multiply(struct qt_matmul_relay *relay, const struct qt_pass *pass,
                     const struct qt_matmul_piece *piece, const uint8_t *activations) {
    const struct gated *g = (const struct gated *)relay;
    float *hidden = (float *)(pass->own + g->layout.hidden);
    const int64_t end = piece->first_row + piece->rows;
    for (int64_t top = piece->first_row; top < end; top += g->layout.band_rows) {
        const int rows = (int)QT_MIN(end - top, g->layout.band_rows);
        for (int row = 0; row < rows; row += g->layout.stack_rows) {
            const struct qt_matmul_piece stack = {piece->block, top + row,
                                                  .rows = QT_MIN(rows - row, g->layout.stack_rows)};
            finish_stack(g, pass, &stack, activations, hidden + row);
        }
        if (g->block->down)
            quantize_band(g, &piece->block, top, rows, hidden);
    }
}

// A thread may still be quantizing the input when another writes its first outputs.
static void read_from_copy(const struct qt_gated_block *block, struct qt_matmul_problem *problem,
                           struct qt_product *products, float *copy, struct qt_workspace *workspace,
                           int ith, int nth) {
    const int64_t first = block->endangered_floats * ith / nth;
    const int64_t end = block->endangered_floats * (ith + 1) / nth;
    memcpy(copy + first, products->x + first, (size_t)(end - first) * sizeof(float));
    qt_barrier(workspace, nth);
    for (int i = 0; i < problem->product_count; i++)
        products[i].x = copy;
    problem->sources.x = copy;
}

void qt_run_gated(const struct qt_gated_block *block, struct qt_product *products,
                  struct qt_workspace *workspace, int ith, int nth) {
    const struct layout layout = layout_of(block);
    struct gated g = {{multiply, block->down ? QT_SUPERBLOCK : 0, layout.driver},
                      block,
                      layout,
                      workspace->shared};
    struct qt_matmul_problem problem = block->gate.problem;
    problem.products = products;
    problem.relay = &g.relay;
    problem.activation_tag = 0; // its columns lie elsewhere than another run's
    if (block->endangered_floats)
        read_from_copy(block, &problem, products, (float *)(workspace->shared + layout.copy),
                       workspace, ith, nth);
    qt_matmul_run(block->gate.variant, &problem, workspace, ith, nth);
}
