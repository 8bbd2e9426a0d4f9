// The standard AMX kernels. A run is the 32 or 16 weights of a row that share all their scales. One
// tile product sums it, and the vector unit scales that while later runs are multiplied:
//
//     sums += (run's sum * scale * sub - the mins) * activation scale
//
// A run's sum is at most 32 * 128 * 127, which a float holds exactly, as it does scale * sub.
#pragma once

#include "kernels/x86/amx/operands.h"

// One superblock of 16 rows. A panel has one of these for each of its tiles of rows in turn.
struct standard_panel {
    vlanes quads[UNITS * QUADS];
    vlanes factors[2 * UNITS]; // per run
    union {
        vlanes unit_mins[UNITS];
        struct sub_mins sub_mins;
    };
};

// Fills a panel of `rows` rows. An odd count of units is followed by one of zeros.
void qt_unpack_standard_amx(const struct qt_job *job, int rows);

// A run's operands.
struct run {
    const struct standard_panel *panel;
    const struct qt_column *columns;
    size_t index, start; // in the superblock, in runs and in weights
};

// The kernel has `size` rows and as many columns.
QT_INLINE struct run run_at(const struct qt_job *job, const struct qt_format *f, int size,
                            size_t at) {
    const size_t depth = qt_standard_amx_depth(f), runs = QT_SUPERBLOCK / depth;
    return (struct run){(const struct standard_panel *)job->panel +
                            at / runs * (size / QT_TILE_ROWS),
                        (const struct qt_column *)job->activations + at / runs * size, at % runs,
                        at % runs * depth};
}
