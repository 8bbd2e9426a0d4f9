// How a variant gets the AMX tiles of its thread.
#pragma once

#include "kernels/x86/amx/config.h"
#include "variants/permission/permission.h"

// Returns the configuration that it found, for qt_restore_tiles. Configuring takes some hundred
// cycles, so it is done once for a whole run.
static inline struct qt_tile_config qt_borrow_tiles(int depth) {
    struct qt_tile_config found;
    qt_request_features();
    qt_configure_tiles(depth, &found);
    return found;
}
