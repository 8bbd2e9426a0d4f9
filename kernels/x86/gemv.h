// The kernels that read packed tiles, one for each format and tile. The including file defines
// TILE_SIZES(X, format) as a list of X(name, rows, columns, format).
#pragma once

#include "kernels/x86/describe.h"

// clang-format off
#define MULTIPLY(name, rows, columns, format) \
    static void name##_##format(const struct qt_job *job) { multiply(job, &qt_formats[QT_##format], ENGINE, rows, columns, false); }
#define MULTIPLIES(format, ...) TILE_SIZES(MULTIPLY, format)
QT_FORMATS(MULTIPLIES)

#define ENTRY(name, rows, columns, format) {QT_##format, ENGINE, rows, columns, name##_##format},
#define ENTRIES(format, ...) TILE_SIZES(ENTRY, format)
static const struct instance instances[] = {QT_FORMATS(ENTRIES)};
// clang-format on

static bool find(const struct qt_format *f, int rows, int columns, qt_quantize_fn *quantize,
                 struct qt_kernel *out) {
    for (const struct instance *at = instances; at < instances + QT_COUNT(instances); at++) {
        if ((int)at->format == f->id && at->rows == rows && at->columns == columns) {
            *out = describe(f, at, quantize);
            return true;
        }
    }
    return false;
}

// clang-format off
#define LOOKUP(name, rows, columns, unused) \
    QUANTIZER(name, ENGINE, columns) \
    bool qt_##name(const struct qt_format *f, struct qt_kernel *out) { return find(f, rows, columns, quantize_##name, out); }
TILE_SIZES(LOOKUP, )
// clang-format on
