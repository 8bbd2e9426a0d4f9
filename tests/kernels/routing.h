// Problems of several products, as a mixture of experts makes them, cut out of one trial.
#pragma once

#include "tests/kernels/harness.h"

enum { EXPERT_ROWS = 48, MAX_PRODUCTS = 320, MAX_ROUTED = 640 };

// Product p takes the next n[p] of `columns`. Its weights are expert p's, counted round: a trial
// holds one for each EXPERT_ROWS of its rows.
struct routing {
    int products;
    int n[MAX_PRODUCTS];
    int columns[MAX_ROUTED]; // of the trial
};

struct routed_run {
    const struct qt_matmul_variant *variant;
    struct qt_workspace *workspace;
    int m, threads;
    uint64_t tag;
    const float *x;     // if not NULL, read in place of the trial's; the results must be the same
    bool hides_sources; // the problem does not say that its products share their columns
};

// With these, threads share a tiny product as they would a large one: piece by piece.
extern const struct qt_parameters smallest_portions;

// One product of the first n columns.
struct routing dense_routing(int n);

// Scatters the outputs, and fails the test on a wrong one or a write beside them.
void run_routed(struct trial *trial, const struct routing *routing, struct routed_run run);
