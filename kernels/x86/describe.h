// What the lookups of all x86 kernels share.
#pragma once

#include "kernels/x86/multiply.h"
#include "kernels/x86/x86.h"

#ifdef VNNI_ENCODING
#define ENGINE QT_QUADS
#else
#define ENGINE QT_PAIRS
#endif

struct instance {
    enum qt_format_id format;
    enum qt_engine engine;
    int rows, columns;
    qt_job_fn *multiply;
};

QT_INLINE struct qt_kernel describe(const struct qt_format *f, const struct instance *instance,
                                    qt_quantize_fn *quantize) {
    const struct qt_x86_scheme s = qt_x86_scheme_of(f, instance->engine);
    // The key holds all that decides what the quantizer writes.
    const uint32_t starts =
        s.biased ? qt_bias(f, instance->engine) << 10 | s.halves << 9 | s.run : 0;
    return (struct qt_kernel){.rows = instance->rows,
                              .columns = instance->columns,
                              .quantize = quantize,
                              .activation_bytes = instance->columns * qt_column_bytes(s),
                              .activation_key =
                                  starts << 8 | s.min_group << 1 | s.span / QT_SUPERBLOCK,
                              .bundles = qt_unbundled(qt_column_bytes(s)),
                              .multiply = instance->multiply};
}

// clang-format off
#define QUANTIZER(name, engine, width) \
    static void quantize_##name(const struct qt_format *f, const float *const *x, int columns, int depth, void *out) { \
        qt_quantize_x86(f, engine, width, x, columns, depth, out); \
    }
// clang-format on
