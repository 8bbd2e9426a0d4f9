// Cuts a problem into rounds of columns, quantizes them, and shares out the pieces.
//
// An output's bits depend only on the kernel and its depth, never on which thread computes it or
// how rows and columns were cut.
#include "variants/matmul/driver.h"

#include <string.h>

enum {
    MAX_BLOCKS = 256,
    PIECES_PER_THREAD = 8, // so that a slow core holds up the rest by little
    QUANTIZE_DEPTH = 1024,
    // So few columns are quantized by every thread for itself, which is quicker than a barrier.
    OWN_COLUMNS = 2,
};

struct round {
    struct qt_column_block blocks[MAX_BLOCKS];
    int count, tiles;
};

struct position {
    int product;
    int64_t column;
};

// The experts of one token all read the same column, and so share its quantized form. The blocks
// of one product never do: a later run with the same tag may cut them differently, and must still
// find each column in its place.
static bool repeats(const struct qt_column_block *block, const struct qt_column_block *before) {
    return block->product != before->product && block->columns == 1 && before->columns == 1 &&
           qt_input_column(block->product, block->first) ==
               qt_input_column(before->product, before->first);
}

// Fills a round from `at` on, and returns whether columns are left after it.
static bool next_round(const struct qt_pass *pass, int64_t block_tiles, struct position *at,
                       struct round *round) {
    const int width = pass->kernel->columns;
    round->count = round->tiles = 0;
    while (at->product < pass->problem->product_count) {
        const struct qt_product *product = &pass->problem->products[at->product];
        if (at->column == product->n) {
            *at = (struct position){at->product + 1, 0};
            continue;
        }
        const int64_t wanted = QT_MIN(QT_DIV_UP(product->n - at->column, width), block_tiles);
        const int tiles = (int)QT_MIN(wanted, pass->scratch.tiles);
        if (round->count == MAX_BLOCKS || round->tiles + tiles > pass->scratch.tiles)
            return true;
        struct qt_column_block *block = &round->blocks[round->count++];
        *block =
            (struct qt_column_block){.product = product,
                                     .first = at->column,
                                     .columns = (int)QT_MIN(product->n - at->column, tiles * width),
                                     .tile = round->tiles};
        block->shares = round->count > 1 && repeats(block, block - 1);
        if (block->shares)
            block->tile = block[-1].tile;
        else
            round->tiles += tiles;
        at->column += block->columns;
    }
    return false;
}

static void quantize_round(const struct qt_pass *pass, const struct round *round, int ith,
                           int nth) {
    const struct qt_kernel *kernel = pass->kernel;
    const int64_t k = pass->problem->k, chunks = QT_DIV_UP(k, QUANTIZE_DEPTH);
    const int64_t total = round->tiles * chunks;
    const struct qt_column_block *block = round->blocks;
    for (int64_t job = total * ith / nth; job < total * (ith + 1) / nth; job++) {
        const int tile = (int)(job / chunks);
        const int64_t start = job % chunks * QUANTIZE_DEPTH;
        while ((tile - block->tile) * kernel->columns >= block->columns)
            block++;
        const int first = (tile - block->tile) * kernel->columns;
        const int columns = QT_MIN(block->columns - first, kernel->columns);
        const float *x[QT_MAX_COLUMNS];
        for (int c = 0; c < columns; c++)
            x[c] = qt_input_column(block->product, block->first + first + c) + start;
        kernel->quantize(&qt_formats[pass->problem->format], x, columns,
                         (int)QT_MIN(k - start, QUANTIZE_DEPTH),
                         pass->activations + tile * pass->scratch.tile_bytes +
                             start / QT_SUPERBLOCK * kernel->activation_bytes);
    }
}

static void multiply_round(const struct qt_pass *pass, const struct round *round, int piece_rows,
                           struct qt_workspace *workspace, int ith, int nth) {
    const int64_t m = pass->problem->m, per_block = QT_DIV_UP(m, piece_rows);
    int victim = 0;
    for (int64_t piece;
         (piece = qt_take_piece(workspace, per_block * round->count, ith, nth, &victim)) >= 0;) {
        const int64_t row = piece % per_block * piece_rows;
        qt_multiply_piece(pass, &round->blocks[piece / per_block], row,
                          (int)QT_MIN(m - row, piece_rows));
    }
}

void qt_matmul_drive(const struct qt_matmul_variant *variant,
                     const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                     int ith, int nth) {
    const struct qt_kernel *kernel = &variant->kernels[problem->format];
    int64_t column_tiles = 0, busy_products = 0;
    for (int p = 0; p < problem->product_count; p++) {
        column_tiles += QT_DIV_UP(problem->products[p].n, kernel->columns);
        busy_products += problem->products[p].n > 0;
    }
    const int64_t row_tiles = QT_DIV_UP(problem->m, kernel->rows) * busy_products;
    if (row_tiles == 0) {
        qt_leave(workspace, nth, &(struct qt_leftover){0});
        return;
    }

    // With few rows, stacks get lower; with fewer still, the columns are cut as well.
    const int64_t wanted = nth == 1 ? 1 : (int64_t)PIECES_PER_THREAD * nth;
    const int stack = (int)QT_MAX(1, QT_MIN(variant->stack, row_tiles / wanted));
    const int64_t block_tiles = QT_DIV_UP(column_tiles, QT_DIV_UP(wanted, 2 * row_tiles));

    struct qt_pass pass = {
        .variant = variant,
        .kernel = kernel,
        .problem = problem,
        .scratch = qt_matmul_scratch_of(variant, problem->format, problem->k),
        .tile_bytes = qt_matrix_bytes(problem->format, variant->layout, QT_TILE_ROWS, problem->k),
        .superblock_bytes =
            qt_matrix_bytes(problem->format, variant->layout, QT_TILE_ROWS, QT_SUPERBLOCK),
        .own = workspace->own + ith * workspace->own_bytes,
        .activations = workspace->shared};
    struct position at = {0, 0};
    struct round round;
    bool more = next_round(&pass, block_tiles, &at, &round);
    const bool alone = !more && round.tiles == 1 && round.blocks[0].columns <= OWN_COLUMNS;
    if (alone)
        pass.activations = pass.own;

    // The blocks of several products can fall differently at another m, so only the quantized
    // columns of a single product are left for the next run.
    const struct qt_leftover columns = {
        .tag = more || (problem->product_count > 1 && !alone) ? 0 : problem->activation_tag,
        .form = {(uintptr_t)kernel->quantize, problem->k, kernel->activation_key, kernel->columns,
                 nth}};
    if (!columns.tag || memcmp(&workspace->leftover, &columns, sizeof columns) != 0) {
        quantize_round(&pass, &round, alone ? 0 : ith, alone ? 1 : nth);
        if (!alone)
            qt_barrier(workspace, nth);
    }
    multiply_round(&pass, &round, stack * kernel->rows, workspace, ith, nth);
    while (more) {
        more = next_round(&pass, block_tiles, &at, &round);
        qt_barrier(workspace, nth);
        qt_reset_share(workspace, ith);
        quantize_round(&pass, &round, ith, nth);
        qt_barrier(workspace, nth);
        multiply_round(&pass, &round, stack * kernel->rows, workspace, ith, nth);
    }
    qt_leave(workspace, nth, &columns);
}
