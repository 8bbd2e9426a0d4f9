// The kernels of every vector unit, for portable C.
#include "kernels/vectors/portable.h"

#define FOR_UNIT(name) name##_portable
#include "kernels/units/instances.h"
