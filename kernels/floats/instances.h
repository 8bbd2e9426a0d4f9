// The panel kernels of an instruction set that multiplies vectors of floats. It defines ROWS and
// COLUMNS first.
#pragma once

#include "kernels/floats/dequantize.h"
#include "kernels/floats/tile.h"

static void widen(const struct qt_job *job) {
    WITH_FORMAT(job->format->id, widen_rows, job, ROWS);
}

static void dequantize(const struct qt_job *job) {
    dequantize_tiles(QT_PACKED, job, ROWS);
}

static bool describe_float(const struct qt_format *f, struct qt_kernel *out) {
    *out = tile_kernel(widen, true);
    return f->is_float;
}

static bool describe_precise(const struct qt_format *f, struct qt_kernel *out) {
    *out = tile_kernel(dequantize, false);
    return !f->is_float;
}
