// The kernels of every vector unit, for the VSX of POWER9.
#include "kernels/vectors/vsx.h"

#define FOR_UNIT(name) name##_vsx
#include "kernels/units/instances.h"
