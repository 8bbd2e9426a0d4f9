// The loops around every kernel, written once.
#pragma once

#include "variants/matmul/scratch.h"
#include "variants/threads/team.h"

// Columns of one product that are quantized and multiplied together.
struct qt_column_block {
    const struct qt_product *product;
    int64_t first; // column
    int columns;
    int tile;    // where its quantized columns start, in tiles
    bool shares; // it has the columns of the block before it
};

// What stays the same for a thread during one run.
struct qt_pass {
    const struct qt_matmul_variant *variant;
    const struct qt_kernel *kernel;
    const struct qt_matmul_problem *problem;
    struct qt_matmul_scratch scratch;
    size_t tile_bytes, superblock_bytes; // of 16 rows of weights: all of k, and one superblock
    uint8_t *own;
    uint8_t *activations;
};

qt_matmul_run_fn qt_matmul_drive;

// Computes one piece of work: `rows` rows from `first_row` on, at most a stack, by one block of
// columns.
void qt_multiply_piece(const struct qt_pass *pass, const struct qt_column_block *block,
                       int64_t first_row, int rows);
