// The kernels with a panel: an unpacker for each format, and a multiply for each scheme and tile.
// The including file defines TILE_SIZES(X) as a list of X(name, STANDARD or DEEP, rows, columns).
#pragma once

#include "kernels/x86/describe.h"
#include "kernels/x86/unpack.h"

typedef void unpack_fn(const struct qt_job *job, int rows);

// clang-format off
#define STANDARD_ENGINE ENGINE
#define DEEP_ENGINE QT_FOLDED

// One format of each scheme. Shorter runs of 16-bit sums make more schemes.
#define COMMON_SCHEMES(X, ...) \
    X(Q1_0, __VA_ARGS__) X(Q2_0, __VA_ARGS__) X(TQ2_0, __VA_ARGS__) X(IQ3_S, __VA_ARGS__) X(Q2_K, __VA_ARGS__) \
    X(Q4_K, __VA_ARGS__) X(Q6_K, __VA_ARGS__) X(NVFP4, __VA_ARGS__) X(Q4_0, __VA_ARGS__) X(Q4_1, __VA_ARGS__)
#ifdef VNNI_ENCODING
#define STANDARD_SCHEMES COMMON_SCHEMES
#else
#define STANDARD_SCHEMES(X, ...) COMMON_SCHEMES(X, __VA_ARGS__) \
    X(IQ2_XXS, __VA_ARGS__) X(IQ2_S, __VA_ARGS__) X(IQ3_XXS, __VA_ARGS__) X(Q5_K, __VA_ARGS__) \
    X(IQ4_XS, __VA_ARGS__) X(Q5_1, __VA_ARGS__) X(Q8_0, __VA_ARGS__)
#endif
#define DEEP_SCHEMES(X, ...) X(Q2_K, __VA_ARGS__) X(Q3_K, __VA_ARGS__)

#define UNPACK(format, ...) \
    static void unpack_##format(const struct qt_job *job, int rows) { unpack(job, &qt_formats[QT_##format], ENGINE, rows); }
#define UNPACK_ENTRY(format, ...) unpack_##format,
QT_FORMATS(UNPACK)
static unpack_fn *const unpackers[] = {QT_FORMATS(UNPACK_ENTRY)};

#define MULTIPLY(format, name, engine, rows, columns) \
    static void name##_##format(const struct qt_job *job) { multiply(job, &qt_formats[QT_##format], engine, rows, columns, true); }
#define MULTIPLIES(name, family, rows, columns) family##_SCHEMES(MULTIPLY, name, family##_ENGINE, rows, columns)
TILE_SIZES(MULTIPLIES)

#define ENTRY(format, name, engine, rows, columns) {QT_##format, engine, rows, columns, name##_##format},
#define ENTRIES(name, family, rows, columns) family##_SCHEMES(ENTRY, name, family##_ENGINE, rows, columns)
static const struct instance instances[] = {TILE_SIZES(ENTRIES)};
// clang-format on

QT_INLINE void unpack_panel(const struct qt_job *job, enum qt_engine engine, int rows) {
    if (engine != QT_FOLDED)
        unpackers[job->format->id](job, rows);
    else if (job->format->id == QT_Q2_K)
        unpack(job, &qt_formats[QT_Q2_K], QT_FOLDED, rows);
    else
        unpack(job, &qt_formats[QT_Q3_K], QT_FOLDED, rows);
}

static bool find(const struct qt_format *f, enum qt_engine engine, int rows, int columns,
                 qt_quantize_fn *quantize, qt_job_fn *unpacker, struct qt_kernel *out) {
    const struct qt_x86_scheme s = qt_x86_scheme_of(f, engine);
    for (const struct instance *at = instances; at < instances + QT_COUNT(instances); at++) {
        const bool takes =
            engine == QT_FOLDED
                ? (int)at->format == f->id
                : qt_same_scheme(s, qt_x86_scheme_of(&qt_formats[at->format], engine));
        if (takes && at->engine == engine && at->rows == rows && at->columns == columns) {
            *out = describe(f, at, quantize);
            out->unpack = unpacker;
            out->panel_bytes = superblock_slots(s) * rows * sizeof(uint32_t);
            return true;
        }
    }
    return false;
}

// clang-format off
#define LOOKUP(name, family, rows, columns) \
    QUANTIZER(name, family##_ENGINE, columns) \
    static void unpack_##name(const struct qt_job *job) { unpack_panel(job, family##_ENGINE, rows); } \
    bool qt_##name(const struct qt_format *f, struct qt_kernel *out) { \
        return find(f, family##_ENGINE, rows, columns, quantize_##name, unpack_##name, out); \
    }
TILE_SIZES(LOOKUP)
// clang-format on
