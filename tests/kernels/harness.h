// Runs variants on read-only operands that touch guard pages, and holds them to the reference.
#pragma once

#include "tests/kernels/guarded.h"
#include "variants/matmul/reference.h"

// Calls qt_run on `threads` threads.
void run_on_threads(const struct qt_matmul_variant *variant,
                    const struct qt_matmul_problem *problem, struct qt_workspace *workspace,
                    int threads);

// A value that is not finite asks for any such value. Else an infinite tolerance accepts anything.
bool is_as_expected(float got, struct qt_expected expected);

// One product's operands in every layout. Columns of x and y have a gap between them.
struct trial {
    enum qt_format_id format;
    int64_t m, n, k;
    int64_t x_stride, y_stride;
    size_t row_stride;
    enum guard guard;
    bool precise; // the variants to come round no activation
    bool sealed;  // the inputs are read-only
    uint8_t *weights[QT_LAYOUT_COUNT];
    float *x, *y;
    struct qt_expected *expected; // [n][m]
};

// With random operands, which may be changed before the first run. They end at guard pages.
struct trial trial_new(enum qt_format_id format, int64_t m, int64_t n, int64_t k);
// These start at guard pages, and the rows of native weights have a gap between them too.
struct trial trial_new_spaced(enum qt_format_id format, int64_t m, int64_t n, int64_t k);
void trial_free(struct trial *trial);

// Fills in `expected` from the reference.
void trial_expect(struct trial *trial);

const void *trial_weights(struct trial *trial, enum qt_layout layout);

// Fails the test on an output that is not as expected, or on a write beside the outputs.
void trial_run(struct trial *trial, const struct qt_matmul_variant *variant, int threads);

// The same for only the first `rows` rows and the last `columns` columns, on one thread.
void trial_run_part(struct trial *trial, const struct qt_matmul_variant *variant, int64_t rows,
                    int64_t columns);

// On one thread and on `threads`, with different rubbish in the scratch: the bits must be the same.
void trial_run_twice(struct trial *trial, const struct qt_matmul_variant *variant, int threads);
