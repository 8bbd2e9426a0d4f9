// The matrix product of weights and float activations, and the registry of its variants.
#pragma once

#include "kernels/cpu.h"
#include "kernels/kernel.h"
#include "variants/operation.h"
#include "variants/parameters.h"
#include "variants/threads/workspace.h"

extern const struct qt_operation qt_matmul_operation;

// The sizes of a shape. The weights are m rows by k. QT_EXPERTS is 0 for dense weights, and else
// the number of such matrices that one run visits: 1 in a plan, and more in a sample.
enum { QT_M, QT_K, QT_EXPERTS };

enum { QT_MAX_DEPTH = 1 << 24 }; // the largest k

// The hook and the tuner pass over a float matrix that is smaller than this either way. It would
// leave most of a tile empty, and is too small a part of a model to matter.
enum { QT_LEAST_FLOAT_SIZE = 32 };

static inline bool qt_matmul_passes_over(enum qt_format_id format, int64_t m, int64_t k) {
    return qt_formats[format].is_float && QT_MIN(m, k) < QT_LEAST_FLOAT_SIZE;
}

static inline struct qt_shape qt_matmul_shape(enum qt_format_id format, int64_t m, int64_t k,
                                              int64_t experts) {
    return (struct qt_shape){&qt_matmul_operation, (int)format, {m, k, experts}};
}

// y[column][0..m) = weights * x[column][0..k), for n columns.
struct qt_product {
    const void *weights; // in the variant's layout
    int64_t n;           // may be 0
    const float *x;
    float *y;
    int64_t x_stride, y_stride; // floats from one column to the next
    // If not NULL, the floats from x or y to each column, in place of the stride.
    const int64_t *x_offsets, *y_offsets;
    int64_t y_first_row; // at which y's columns start, if they hold only a piece
};

static inline const float *qt_input_column(const struct qt_product *p, int64_t column) {
    return p->x + (p->x_offsets ? p->x_offsets[column] : column * p->x_stride);
}

static inline float *qt_output_column(const struct qt_product *p, int64_t column) {
    return p->y + (p->y_offsets ? p->y_offsets[column] : column * p->y_stride);
}

// Column i is at x + i * stride.
struct qt_sources {
    const float *x;
    int64_t count, stride;
};

// Products of one format and shape that run as one: a dense tensor, the slices of a batched one,
// or the experts of a mixture.
struct qt_matmul_problem {
    enum qt_format_id format;
    int64_t m, k;
    size_t row_stride; // bytes between native rows; unused in other layouts
    const struct qt_product *products;
    int product_count;
    // A tag other than 0 promises that, if the workspace's last run had the same tag, its columns
    // were these and have not changed. They are then not quantized again.
    uint64_t activation_tag;
    // Unless their count is 0, each column of each product is one of these, as a token's experts
    // all read that token. It is then quantized only once.
    struct qt_sources sources;
    const struct qt_parameters *parameters; // NULL: the defaults
    // For fused blocks: the last run has left the columns quantized; and what takes the pieces.
    bool is_quantized;
    struct qt_matmul_relay *relay;
};

struct qt_matmul_variant;

typedef void qt_matmul_run_fn(const struct qt_matmul_variant *variant,
                              const struct qt_matmul_problem *problem,
                              struct qt_workspace *workspace, int ith, int nth);

struct qt_matmul_variant {
    struct qt_candidate candidate; // its name ends in the layout
    enum qt_layout layout;
    // A multiple of 256: the depth of a panel. A kernel without one sums slices of k apart, each at
    // least this deep, so that threads can share a row. With 0 it sums all of k in one go.
    int depth;
    int stack;   // output tiles, one above the other, in a thread's piece of work
    int streams; // 2 or more: a thread reads so many runs of tiles in turns, if it has one column
    qt_matmul_run_fn *run;
    struct qt_kernel kernels[QT_FORMAT_COUNT];
};

// The candidate must be a variant of this operation, and no handoff.
static inline const struct qt_matmul_variant *qt_matmul_variant_of(const struct qt_candidate *c) {
    return (const struct qt_matmul_variant *)c;
}

// The variants that this CPU can run. The pointers stay valid.
int qt_matmul_variant_count(void);
const struct qt_matmul_variant *qt_matmul_variant_at(int index);
const struct qt_matmul_variant *qt_matmul_variant_named(const char *name); // or NULL

static inline bool qt_matmul_variant_applies(const struct qt_matmul_variant *variant,
                                             enum qt_format_id format, uint32_t allowed) {
    return qt_applies(&variant->candidate, (int)format, allowed);
}

// Untuned choices. With `has_host`, NULL means that ggml's own code is expected to be faster;
// without, a native variant is always found.
const struct qt_matmul_variant *qt_matmul_default_variant(enum qt_format_id format,
                                                          enum qt_layout layout, int64_t n,
                                                          uint32_t allowed, bool has_host);
// QT_NATIVE where no pack is expected to pay.
enum qt_layout qt_matmul_default_layout(enum qt_format_id format, uint32_t allowed);
bool qt_matmul_ggml_has_amx_for(const struct qt_shape *shape); // as in operation.h

// Makes room in a workspace for any m and n of this variant, format and k. False without memory.
bool qt_matmul_reserve(struct qt_workspace *workspace, const struct qt_matmul_variant *variant,
                       enum qt_format_id format, int64_t k, int threads);

// Threads 0 to nth - 1 all call this with the same arguments, on a workspace reserved for them.
// The outputs are complete, and the workspace is free for the next run, once all have returned.
static inline void qt_matmul_run(const struct qt_matmul_variant *variant,
                                 const struct qt_matmul_problem *problem,
                                 struct qt_workspace *workspace, int ith, int nth) {
    variant->run(variant, problem, workspace, ith, nth);
}
