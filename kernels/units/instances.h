// The kernels that every vector unit has. Its header comes first, and FOR_UNIT names its instances.
#pragma once

#include "kernels/convolution/instance.h"
#include "kernels/delta_net/instance.h"
#include "kernels/glu/instance.h"
#include "kernels/scaling/instance.h"
