// The kernels of every vector unit, for AVX-512.
#include "kernels/vectors/avx512.h"

#define FOR_UNIT(name) name##_avx512bw
#include "kernels/units/instances.h"
