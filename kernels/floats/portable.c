// The float kernels in portable C.
#include "kernels/vectors/portable.h"

enum { ROWS = 16, COLUMNS = 3 };

#include "kernels/floats/gemv.h"
#include "kernels/floats/instances.h"

bool qt_float_portable(const struct qt_format *f, struct qt_kernel *out) {
    return describe_float(f, out);
}

bool qt_precise_portable(const struct qt_format *f, struct qt_kernel *out) {
    return describe_precise(f, out);
}

GEMV_LOOKUP(portable_16x1, 16, 1)

int64_t qt_fp32_peak_portable(int rounds) {
    return tile_peak(rounds);
}
