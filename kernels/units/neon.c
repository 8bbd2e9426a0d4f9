// The kernels of every vector unit, for NEON.
#include "kernels/vectors/neon.h"

#define FOR_UNIT(name) name##_neon
#include "kernels/units/instances.h"
