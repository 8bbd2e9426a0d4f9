// The kernels of every vector unit, for AVX2.
#include "kernels/vectors/avx2.h"

#define FOR_UNIT(name) name##_avx2
#include "kernels/units/instances.h"
