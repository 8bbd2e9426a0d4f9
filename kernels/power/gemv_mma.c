// The GEMVs on MMA. One outer-product instruction (GER) takes four columns at the cost of one, so
// every format has a four-column kernel. The grid formats also have a one-column kernel, and both
// kinds for the expanded layout.
#include "kernels/power/gemv.h"
#include "kernels/power/kernels.h"

// The instances that a format has no use for are never referenced, and so never compiled.
#define INSTANCES(format, ...)                                                                     \
    QT_GEMV_INSTANCE(packed1, format, QT_PACKED, 1, true)                                          \
    QT_GEMV_INSTANCE(packed4, format, QT_PACKED, 4, true)                                          \
    QT_GEMV_INSTANCE(expanded1, format, QT_EXPANDED, 1, true)                                      \
    QT_GEMV_INSTANCE(expanded4, format, QT_EXPANDED, 4, true)
QT_FORMATS(INSTANCES)

#define CHOICE(format, ...)                                                                        \
    case QT_##format:                                                                              \
        if (layout == QT_PACKED && columns == 4)                                                   \
            return packed4_##format;                                                               \
        if (!qt_formats[QT_##format].grid)                                                         \
            return NULL;                                                                           \
        if (layout == QT_PACKED)                                                                   \
            return packed1_##format;                                                               \
        return columns == 1 ? expanded1_##format : expanded4_##format;

static qt_job_fn *instance(const struct qt_format *f, enum qt_layout layout, int columns) {
    switch (f->id) { QT_FORMATS(CHOICE) }
    return NULL;
}

static void hinted_expanded1(const struct qt_job *job) {
    qt_hint_stream(job->tiles[0]);
    instance(job->format, QT_EXPANDED, 1)(job);
}

static bool describe(const struct qt_format *f, enum qt_layout layout, int columns,
                     struct qt_kernel *out) {
    const struct qt_gemv g = {f, layout, columns, true};
    return qt_gemv_kernel(g, instance(f, layout, columns), out);
}

bool qt_mma_gemv1(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_PACKED, 1, out);
}

bool qt_mma_gemv4(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_PACKED, 4, out);
}

bool qt_mma_gemv1_expanded(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_EXPANDED, 1, out);
}

bool qt_mma_gemv1_expanded_dcbt(const struct qt_format *f, struct qt_kernel *out) {
    const bool takes = qt_mma_gemv1_expanded(f, out);
    out->multiply = hinted_expanded1;
    return takes;
}

bool qt_mma_gemv4_expanded(const struct qt_format *f, struct qt_kernel *out) {
    return describe(f, QT_EXPANDED, 4, out);
}
