// The one-column GEMV on vmsummbm, for every format.
#include "kernels/power/gemv.h"
#include "kernels/power/kernels.h"

#define INSTANCE(format, ...) QT_GEMV_INSTANCE(vector, format, QT_PACKED, 1, false)
QT_FORMATS(INSTANCE)

#define ENTRY(format, ...) vector_##format,
static qt_job_fn *const instances[] = {QT_FORMATS(ENTRY)};

static void hinted(const struct qt_job *job) {
    qt_hint_stream(job->tiles[0]);
    instances[job->format->id](job);
}

bool qt_vsx_gemv1(const struct qt_format *f, struct qt_kernel *out) {
    return qt_gemv_kernel((struct qt_gemv){f, QT_PACKED, 1, false}, instances[f->id], out);
}

bool qt_vsx_gemv1_dcbt(const struct qt_format *f, struct qt_kernel *out) {
    return qt_gemv_kernel((struct qt_gemv){f, QT_PACKED, 1, false}, hinted, out);
}
