// What an architecture lists for the registry: its variants, and its untuned defaults.
#pragma once

#include "variants/matmul/variant.h"
#include "variants/revision/revision.h"

#define QT_BIT(n) (1u << (n))
#define QT_PACKED_OR_NATIVE (QT_BIT(QT_PACKED) | QT_BIT(QT_NATIVE))
#define QT_COLUMNS(min, max) .min_columns = (min), .max_columns = (max)
// Fills in `lookup` and `code`, and marks the function as QT_CODE does.
#define QT_KERNEL(lookup) lookup, #lookup

// A listing becomes one variant for each layout, named "NAME-LAYOUT". For a kernel with a panel,
// the driver transcodes native weights to packed ones a panel at a time. A name that starts with
// "gemv/" becomes two variants: "grid-gemv/" takes the grid formats, and "gemv/" the rest.
struct qt_matmul_listing {
    const char *name;
    uint32_t features;
    qt_kernel_lookup *lookup;
    const char *code;
    uint32_t layouts; // QT_BIT of each
    int depth, stack, min_columns, max_columns;
    uint32_t outdone_by;
    qt_matmul_run_fn *run; // for a kernel that needs more around it than the driver; else NULL
    int streams;
    bool precise, only_for_blas;
};

// The first row that fits the format, the layout and n, and whose variant applies, is the default.
// A row that starts with "gemv/" stands for "grid-gemv/" too.
struct qt_matmul_default {
    const char *name; // a listing's, or QT_HANDOFF_VECDOT
    enum qt_layout layout;
    bool (*covers)(enum qt_format_id format); // NULL: every format
    int max_columns;                          // 0: no limit
};

// Both end with a NULL name. A format's default layout is that of its first row, handoffs aside,
// whose variant applies. Portable variants are added to the listings, and are the last resort
// without a host.
extern const struct qt_matmul_listing qt_matmul_listings[];
extern const struct qt_matmul_default qt_matmul_defaults[];

// The same for the kernels that multiply in floating point, and for the float formats. Only these
// listings are asked about a float format.
extern const struct qt_matmul_listing qt_float_listings[];
extern const struct qt_matmul_default qt_float_defaults[];

// The variant that a listing became for this layout and format, or NULL if none applies.
const struct qt_matmul_variant *qt_matmul_variant_listed(const char *listing, enum qt_layout layout,
                                                         enum qt_format_id format,
                                                         uint32_t allowed);
