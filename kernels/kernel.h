// What an instruction set supplies: three functions for each format that it takes. The loops
// around them, threads, scratch and ragged edges are in variants/.
//
// A kernel owns the layout of its quantized activations and of its panels. Both are a run of
// equal-sized superblocks, one per 256 of depth. All scratch is 64-byte aligned and starts out
// dirty.
#pragma once

#include "kernels/activation.h"
#include "kernels/layout.h"

enum { QT_MAX_TILES = 4, QT_MAX_COLUMNS = 32 };

// One output tile's work over `depth` weights, a multiple of the format's block.
struct qt_job {
    const struct qt_format *format;
    // The packed tiles, at the job's first record. Past the matrix's end the last tile repeats.
    const uint8_t *tiles[QT_MAX_TILES];
    void *panel;
    const void *activations; // at the job's first superblock
    int depth;
    int columns; // that are wanted, 1 or more; a kernel may compute all of its own
    bool first;  // store the sums; otherwise add to them
    float *sums; // [kernel's columns][kernel's rows]

    // Weights that a later job needs. A multiply may prefetch this many lines per 32 of its depth.
    const uint8_t *ahead;
    int ahead_lines;
    int stream_ahead; // bytes; how far ahead a kernel of one column prefetches its own tile

    // For a kernel that reads native weights itself, tiles[0] is the first of `rows` rows.
    int rows;
    size_t row_stride;
};

// Quantizes x[0..columns)[0..depth). The tile's other columns may be left dirty only if the
// kernel's multiply never reads them.
typedef void qt_quantize_fn(const struct qt_format *f, const float *const *x, int columns,
                            int depth, void *out);
typedef void qt_job_fn(const struct qt_job *job);

// Where each column lies in a superblock of a tile of activations, so that it can be copied to
// another tile. The superblock starts with bundles of columns, in which each column has one lane:
//
//     | column 0: lane_bytes | column 1 | column 0 | column 1 | ... | column 2 | column 3 | ...
//     |<---------------------- a bundle of 2 columns -------------->|
struct qt_bundles {
    int columns, lane_bytes, bytes;
};

// For columns that simply follow one another.
QT_INLINE struct qt_bundles qt_unbundled(size_t column_bytes) {
    return (struct qt_bundles){1, (int)column_bytes, (int)column_bytes};
}

struct qt_kernel {
    int rows;    // of an output tile: 16, 32, 48 or 64
    int columns; // of an output tile

    qt_quantize_fn *quantize;
    size_t activation_bytes; // per superblock of a whole tile of columns; a multiple of 64
    // Kernels with the same quantize, columns and key can read each other's activations.
    uint32_t activation_key;
    struct qt_bundles bundles; // all zeros: a column is quantized again for each tile that has it

    qt_job_fn *unpack;  // tiles to panel; NULL if multiply reads the tiles themselves
    size_t panel_bytes; // per superblock of all rows; a multiple of 64
    bool reads_rows;    // `unpack` takes native rows, which are then not transcoded for it

    // Without a panel, a job is always `first`, except in a variant with streams.
    qt_job_fn *multiply;
};

// Fills in the kernel for a format, or returns false if it does not take it. Called only on a CPU
// that has the kernel's features.
typedef bool qt_kernel_lookup(const struct qt_format *f, struct qt_kernel *out);
