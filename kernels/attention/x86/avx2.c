// Attention's kernels for AVX2.
#include "kernels/vectors/avx2.h"

#include "kernels/attention/x86/pair_dots.h"

#include "kernels/attention/instances.h"

bool qt_attention_avx2(enum qt_cache_type k_type, enum qt_cache_type v_type,
                       struct qt_attention_kernel *kernel) {
    return fill_kernel(k_type, v_type, kernel);
}
