// Q . K with AVX-VNNI, for the kernels of AVX2.
#include "kernels/vectors/avx2.h"

#include "kernels/attention/x86/quad_dots.h"

#include "kernels/attention/integers.h"

bool qt_attention_avxvnni(enum qt_cache_type k_type, enum qt_cache_type v_type,
                          struct qt_attention_kernel *kernel) {
    (void)v_type;
    return use_integers(k_type, kernel);
}
