// The float kernels for AVX-512: 24 of the 32 registers hold sums.
#include "kernels/vectors/avx512.h"

enum { ROWS = 32, COLUMNS = 12 };

#include "kernels/floats/gemv.h"
#include "kernels/floats/instances.h"

bool qt_float_avx512(const struct qt_format *f, struct qt_kernel *out) {
    return describe_float(f, out);
}

bool qt_precise_avx512(const struct qt_format *f, struct qt_kernel *out) {
    return describe_precise(f, out);
}

GEMV_LOOKUP(avx512_16x1, 16, 1)
GEMV_LOOKUP(avx512_32x1, 32, 1)
GEMV_LOOKUP(avx512_64x1, 64, 1)
GEMV_LOOKUP(avx512_few, FEW_ROWS, FEW)

int64_t qt_fp32_peak_avx512(int rounds) {
    return tile_peak(rounds);
}
