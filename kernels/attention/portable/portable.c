// Attention's kernels in portable C.
#include "kernels/vectors/portable.h"

#define STREAM_HEIGHT 2 // each height takes seconds to compile

enum { DOT_PARTS = 2, KEY_BIAS = 0 };

// A product of two bytes fits in 16 bits.
QT_INLINE vint add_dots(vint sums, vint keys, vint queries) {
    const vuint products = (vuint)((vshort)keys * (vshort)queries);
    return sums + ((vint)(products << 16) >> 16) + ((vint)products >> 16);
}

#include "kernels/attention/instances.h"

bool qt_attention_portable(enum qt_cache_type k_type, enum qt_cache_type v_type,
                           struct qt_attention_kernel *kernel) {
    return fill_kernel(k_type, v_type, kernel);
}
