// The shapes of the eight tile registers, which belong to the calling thread.
//
//     0 to 3   C   16 rows of 16 sums
//     4, 5     A   16 rows of `depth` bytes
//     6, 7     B   depth / 4 rows of 16 lanes, each lane 4 bytes that follow each other in depth
#pragma once

#include <stdint.h>

#include "kernels/compiler.h"

enum { QT_TMM_C = 0, QT_TMM_A = 4, QT_TMM_B = 6, QT_TMM_COUNT = 8 };
enum { QT_TMM_ROWS = 16, QT_TMM_ROW_BYTES = 64 };

// The operand of LDTILECFG and STTILECFG.
struct qt_tile_config {
    uint8_t palette; // 0: the tiles are not configured
    uint8_t start_row;
    uint8_t reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

// ggml configures a thread's tiles once and relies on that ever after. So whoever configures them
// here keeps the configuration that it found, and puts it back before it returns to the host.
// `depth` is a multiple of 4, up to 64.
void qt_configure_tiles(int depth, struct qt_tile_config *found);
void qt_restore_tiles(const struct qt_tile_config *found);
