#include "kernels/x86/amx/config.h"

#include "kernels/x86/amx/instructions.h"

void qt_configure_tiles(int depth, struct qt_tile_config *found) {
    struct qt_tile_config config = {.palette = 1};
    for (int tile = 0; tile < QT_TMM_COUNT; tile++) {
        config.rows[tile] = tile < QT_TMM_B ? QT_TMM_ROWS : depth / 4;
        config.row_bytes[tile] = tile >= QT_TMM_A && tile < QT_TMM_B ? depth : QT_TMM_ROW_BYTES;
    }
    tile_store_config(found);
    tile_load_config(&config);
}

// Either way the tiles' data is cleared, so that Linux need not save it.
void qt_restore_tiles(const struct qt_tile_config *found) {
    if (found->palette)
        tile_load_config(found);
    else
        tile_release();
}
