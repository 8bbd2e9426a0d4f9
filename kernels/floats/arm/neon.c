// The float kernels for NEON: 24 of the 32 registers hold sums.
#include "kernels/vectors/neon.h"

enum { ROWS = 16, COLUMNS = 6 };

#include "kernels/floats/gemv.h"
#include "kernels/floats/instances.h"

bool qt_float_neon(const struct qt_format *f, struct qt_kernel *out) {
    return describe_float(f, out);
}

bool qt_precise_neon(const struct qt_format *f, struct qt_kernel *out) {
    return describe_precise(f, out);
}

GEMV_LOOKUP(neon_16x1, 16, 1)
GEMV_LOOKUP(neon_32x1, 32, 1)
GEMV_LOOKUP(neon_64x1, 64, 1)
GEMV_LOOKUP(neon_few, FEW_ROWS, FEW)

int64_t qt_fp32_peak_neon(int rounds) {
    return tile_peak(rounds);
}
