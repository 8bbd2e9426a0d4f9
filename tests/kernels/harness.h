// Runs variants on operands that end at guard pages, and holds them to the reference.
#pragma once

#include "variants/reference.h"

// Memory whose last byte lies just before a page that cannot be touched.
void *guarded_new(size_t bytes);
void guarded_free(void *memory, size_t bytes);

// Calls qt_run on `threads` threads.
void run_on_threads(const struct qt_variant *variant, const struct qt_problem *problem,
                    struct qt_workspace *workspace, int threads);

// One product's operands in every layout. Columns of x and y have a gap between them.
struct trial {
    enum qt_format_id format;
    int64_t m, n, k;
    int64_t x_stride, y_stride;
    size_t row_stride;
    uint8_t *weights[QT_LAYOUT_COUNT];
    float *x, *y;
    struct qt_expected *expected; // [n][m]
};

// With random operands, which may be changed before the first trial_run.
struct trial trial_new(enum qt_format_id format, int64_t m, int64_t n, int64_t k);
void trial_free(struct trial *trial);

// Fills in `expected` from the reference.
void trial_expect(struct trial *trial);

// Multiplies the first `rows` rows. Fails the test on an output that is not as expected, or on a
// write beside the outputs.
void trial_run(struct trial *trial, const struct qt_variant *variant, int64_t rows, int threads);

// The same on one thread and on `threads`, which must give the same bits.
void trial_run_twice(struct trial *trial, const struct qt_variant *variant, int threads);
