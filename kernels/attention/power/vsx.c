// Attention's kernels for POWER9 and later.
#include "kernels/vectors/vsx.h"

enum { DOT_PARTS = 1, KEY_BIAS = 128 };

QT_INLINE vint add_dots(vint sums, vint keys, vint queries) {
    return (vint)vec_msum((__vector signed char)queries, (__vector unsigned char)keys,
                          (__vector signed int)sums);
}

#include "kernels/attention/instances.h"

bool qt_attention_vsx(enum qt_cache_type k_type, enum qt_cache_type v_type,
                      struct qt_attention_kernel *kernel) {
    return fill_kernel(k_type, v_type, kernel);
}
