// Blocks whose codes and sub-scales are as far out as their format allows.
#pragma once

#include "kernels/format.h"

enum extreme { HIGHEST_VALUES, LOWEST_VALUES, ALL_BITS_SET, NO_BITS_SET, EXTREME_COUNT };

// Changes a block in place, keeping its float scales.
void make_extreme(enum qt_format_id format, enum extreme kind, uint8_t *block);
