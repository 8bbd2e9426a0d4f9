// Q . K with SDOT, for the kernels of NEON.
#include "kernels/vectors/neon.h"

enum { DOT_PARTS = 1, KEY_BIAS = 0 };

QT_INLINE vint add_dots(vint sums, vint keys, vint queries) {
    return vdotq_s32(sums, (int8x16_t)keys, (int8x16_t)queries);
}

#include "kernels/attention/integers.h"

bool qt_attention_sdot(enum qt_cache_type k_type, enum qt_cache_type v_type,
                       struct qt_attention_kernel *kernel) {
    (void)v_type;
    return use_integers(k_type, kernel);
}
