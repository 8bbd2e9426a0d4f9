// Q . K with VNNI, for the kernels of AVX-512.
#include "kernels/vectors/avx512.h"

#include "kernels/attention/x86/quad_dots.h"

#include "kernels/attention/integers.h"

bool qt_attention_avx512vnni(enum qt_cache_type k_type, enum qt_cache_type v_type,
                             struct qt_attention_kernel *kernel) {
    (void)v_type;
    return use_integers(k_type, kernel);
}
