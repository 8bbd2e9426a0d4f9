// The IQ formats' grids, as qtune's codes: one byte per weight, without the sign.
#pragma once

#include <stdint.h>

extern const uint64_t qt_grid_iq1[2048]; // each ternary value g is stored as g + 1
extern const uint64_t qt_grid_iq2_xxs[256];
extern const uint64_t qt_grid_iq2_xs[512];
extern const uint64_t qt_grid_iq2_s[1024];
extern const uint32_t qt_grid_iq3_xxs[256];
extern const uint32_t qt_grid_iq3_s[512];
