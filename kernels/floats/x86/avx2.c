// The float kernels for AVX2: 12 of the 16 registers hold sums.
#include "kernels/vectors/avx2.h"

enum { ROWS = 16, COLUMNS = 6 };

#include "kernels/floats/gemv.h"
#include "kernels/floats/instances.h"

bool qt_float_avx2(const struct qt_format *f, struct qt_kernel *out) {
    return describe_float(f, out);
}

bool qt_precise_avx2(const struct qt_format *f, struct qt_kernel *out) {
    return describe_precise(f, out);
}

GEMV_LOOKUP(avx2_16x1, 16, 1)
GEMV_LOOKUP(avx2_32x1, 32, 1)
GEMV_LOOKUP(avx2_64x1, 64, 1)
GEMV_LOOKUP(avx2_few, FEW_ROWS, FEW)

int64_t qt_fp32_peak_avx2(int rounds) {
    return tile_peak(rounds);
}
