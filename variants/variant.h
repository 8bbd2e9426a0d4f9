// Whole products, and the one registry that tests, tuner, benchmark and dispatcher walk.
#pragma once

#include "kernels/cpu.h"
#include "kernels/kernel.h"

// Candidates that run in ggml, and so have a name but no entry in the registry.
#define QT_HANDOFF_VECDOT "handoff/vecdot"
#define QT_HANDOFF_HOST "handoff/host"

enum { QT_MAX_DEPTH = 1 << 24 }; // the largest k

// y[column][0..m) = weights * x[column][0..k), for n columns.
struct qt_product {
    const void *weights; // in the variant's layout
    int64_t n;           // may be 0
    const float *x;
    float *y;
    int64_t x_stride, y_stride; // floats from one column to the next
    // If not NULL, the floats from x or y to each column, in place of the stride.
    const int64_t *x_offsets, *y_offsets;
};

static inline const float *qt_input_column(const struct qt_product *p, int64_t column) {
    return p->x + (p->x_offsets ? p->x_offsets[column] : column * p->x_stride);
}

static inline float *qt_output_column(const struct qt_product *p, int64_t column) {
    return p->y + (p->y_offsets ? p->y_offsets[column] : column * p->y_stride);
}

// Products of one format and shape that run as one: a dense tensor, the slices of a batched one,
// or the experts of a mixture.
struct qt_problem {
    enum qt_format_id format;
    int64_t m, k;
    size_t row_stride; // bytes between native rows; unused in other layouts
    const struct qt_product *products;
    int product_count;
    // Not 0: a promise that the columns are those of the workspace's last run, unchanged, if that
    // run had the same tag. They are then quantized only once.
    uint64_t activation_tag;
};

struct qt_workspace;
struct qt_variant;

typedef void qt_run_fn(const struct qt_variant *variant, const struct qt_problem *problem,
                       struct qt_workspace *workspace, int ith, int nth);

struct qt_variant {
    char name[64]; // family/isa/parameters, ending in the layout
    uint32_t features;
    enum qt_layout layout;
    uint32_t formats;    // a bit for each format id that it takes
    int max_columns;     // it is right at any n, but not worth timing above this one; 0: no limit
    int min_columns;     // nor below this one
    uint32_t outdone_by; // nor where one of these features may be used
    int depth;           // of a panel; a multiple of 256
    int stack;           // output tiles, one above the other, in a thread's piece of work
    qt_run_fn *run;
    struct qt_kernel kernels[QT_FORMAT_COUNT];
};

// The variants that this CPU can run. The pointers stay valid.
int qt_variant_count(void);
const struct qt_variant *qt_variant_at(int index);
const struct qt_variant *qt_variant_named(const char *name); // or NULL

// Whether it takes the format and needs only `allowed` features.
static inline bool qt_variant_applies(const struct qt_variant *variant, enum qt_format_id format,
                                      uint32_t allowed) {
    return (variant->formats >> format & 1) && !(variant->features & ~allowed);
}

// A hash of the kernels' and variants' sources. Timings taken at another revision are stale.
const char *qt_variant_revision(void);

const char *qt_layout_name(enum qt_layout layout); // "native", "packed" or "expanded"

// Untuned choices. With `has_host`, NULL means that ggml's own code is expected to be faster;
// without, a native variant is always found.
const struct qt_variant *qt_default_variant(enum qt_format_id format, enum qt_layout layout,
                                            int64_t n, uint32_t allowed, bool has_host);
// QT_NATIVE where no pack is expected to pay.
enum qt_layout qt_default_layout(enum qt_format_id format, uint32_t allowed);

// Threads 0 to nth - 1 all call this with the same arguments, on a workspace reserved for them.
// The outputs are complete, and the workspace is free for the next run, once all have returned.
static inline void qt_run(const struct qt_variant *variant, const struct qt_problem *problem,
                          struct qt_workspace *workspace, int ith, int nth) {
    variant->run(variant, problem, workspace, ith, nth);
}
