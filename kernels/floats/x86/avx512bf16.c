// BF16 weights with vdpbf16ps. Its products are exact and are summed in fp32, and it takes
// subnormal numbers for zeros.
#include "kernels/vectors/avx512.h"

enum { ROWS = 32, COLUMNS = 12 };
#define PAIRS true

#include "kernels/floats/tile.h"

static void transpose_pairs(const struct qt_job *job) {
    transpose_rows(QT_F32, job, bytes_of(QT_BF16, job->depth), ROWS);
}

bool qt_bf16_avx512(const struct qt_format *f, struct qt_kernel *out) {
    *out = tile_kernel(transpose_pairs, true);
    return f->id == QT_BF16;
}

int64_t qt_bf16_peak_avx512(int rounds) {
    return tile_peak(rounds);
}
