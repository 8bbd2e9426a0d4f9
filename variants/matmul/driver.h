// The loops around every kernel, written once.
#pragma once

#include "variants/matmul/schedule.h"

// What stays the same for a thread during one run.
struct qt_pass {
    const struct qt_matmul_variant *variant;
    const struct qt_kernel *kernel;
    const struct qt_matmul_problem *problem;
    struct qt_matmul_scratch scratch;
    struct qt_matmul_schedule schedule;
    size_t tile_bytes, superblock_bytes; // of 16 rows of weights: all of k, and one superblock
    struct qt_job job;                   // what all its jobs have in common
    int ith;
    uint8_t *own, *shared;
};

qt_matmul_run_fn qt_matmul_drive;

// It has no schedule, but can multiply pieces that leave k whole.
struct qt_pass qt_pass_of(const struct qt_matmul_variant *variant,
                          const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                          int ith, int nth);

static inline int qt_tallest_piece(const struct qt_pass *pass) {
    return pass->kernel->unpack ? pass->variant->stack * pass->kernel->rows : INT32_MAX;
}

// `activations` are the quantized columns of the piece's block.
void qt_multiply_piece(const struct qt_pass *pass, const struct qt_matmul_piece *piece,
                       const uint8_t *activations);
