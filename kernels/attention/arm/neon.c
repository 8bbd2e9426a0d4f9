// Attention's kernels for NEON.
#include "kernels/vectors/neon.h"

enum { DOT_PARTS = 1, KEY_BIAS = 0 };

// A query is never -128, so the sum of two products fits in 16 bits.
QT_INLINE vint add_dots(vint sums, vint keys, vint queries) {
    const int8x16_t a = (int8x16_t)keys, b = (int8x16_t)queries;
    const int16x8_t low = vmull_s8(vget_low_s8(a), vget_low_s8(b));
    return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(a, b)));
}

#include "kernels/attention/instances.h"

bool qt_attention_neon(enum qt_cache_type k_type, enum qt_cache_type v_type,
                       struct qt_attention_kernel *kernel) {
    return fill_kernel(k_type, v_type, kernel);
}
