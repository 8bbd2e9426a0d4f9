// Moves bytes of four rows into their lanes of a packed tile's lines.
#pragma once

#include "kernels/bytes.h"
#include "kernels/layout.h"

enum { QT_LANE_ROWS = 4 }; // the lanes of four rows fill a 16-byte vector

// Turns 16 bytes of each row, at `offset`, into four vectors with one lane per row.
QT_INLINE void qt_gather_lanes(const uint8_t *const *rows, size_t offset, qt_u32x4 *lanes) {
    qt_u32x4 r[QT_LANE_ROWS];
    QT_UNROLL
    for (int row = 0; row < QT_LANE_ROWS; row++)
        r[row] = (qt_u32x4)qt_load128(rows[row] + offset);
    const qt_u32x4 a = QT_SHUFFLE(r[0], r[1], 0, 4, 1, 5), b = QT_SHUFFLE(r[0], r[1], 2, 6, 3, 7);
    const qt_u32x4 c = QT_SHUFFLE(r[2], r[3], 0, 4, 1, 5), d = QT_SHUFFLE(r[2], r[3], 2, 6, 3, 7);
    lanes[0] = QT_SHUFFLE(a, c, 0, 1, 4, 5);
    lanes[1] = QT_SHUFFLE(a, c, 2, 3, 6, 7);
    lanes[2] = QT_SHUFFLE(b, d, 0, 1, 4, 5);
    lanes[3] = QT_SHUFFLE(b, d, 2, 3, 6, 7);
}

QT_INLINE void qt_store_line(uint8_t *lines, int line, qt_u32x4 lanes) {
    qt_store128(lines + line * QT_LINE, (qt_u8x16)lanes);
}
