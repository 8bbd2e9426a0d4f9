// Copies packed tiles to a panel, in the layout that weights.h gives.
#pragma once

#include "kernels/x86/weights.h"

// Quads and factors are all read before any is stored: a store could alias them.
QT_INLINE void unpack_unit(const struct weights *w, size_t unit, uint8_t *panel, size_t step) {
    const struct qt_x86_scheme s = w->scheme;
    vlanes slots[QUADS + 2];
    QT_UNROLL
    for (int quad = 0; quad < QUADS; quad++)
        slots[quad] = weight_quad(w, 0, unit, quad);
    QT_UNROLL
    for (int part = 0; part < unit_slots(s) - QUADS; part++)
        slots[QUADS + part] = s.group               ? weight_sub(w, 0, unit, part)
                              : part && s.min_group ? (vlanes)weight_min(w, 0, unit)
                                                    : (vlanes)weight_scale(w, 0, unit, part);
    QT_UNROLL
    for (int slot = 0; slot < unit_slots(s); slot++)
        store_lanes(panel + (unit * unit_slots(s) + slot) * step, slots[slot]);
}

QT_INLINE void unpack_tail(const struct weights *w, uint8_t *tail, size_t step) {
    store_lanes(tail, (vlanes)weight_scale(w, 0, 0, 0));
    if (w->scheme.min_group)
        store_lanes(tail + step, (vlanes)weight_min(w, 0, 0));
    QT_UNROLL
    for (int pair = 0; pair < sub_min_pairs(w->scheme); pair++)
        store_lanes(tail + (2 + pair) * step, weight_sub_mins(w, 0, pair));
}

// One instance serves every size of tile: it takes a vector of rows at a time.
QT_INLINE void unpack(const struct qt_job *job, const struct qt_format *f, enum qt_engine engine,
                      int rows) {
    const size_t step = rows * sizeof(uint32_t);
    const int depth = job->depth;
    for (int row = 0; row < rows; row += LANES) {
        const uint8_t *const tile = job->tiles[row / QT_TILE_ROWS];
        struct weights w = first_superblock(job, f, engine, LANES, false);
        uint8_t *panel = (uint8_t *)job->panel + row * sizeof(uint32_t);
        w.tiles = &tile;
        w.first_row = row % QT_TILE_ROWS;
        for (int done = 0; done < depth; done += QT_SUPERBLOCK) {
            const size_t units = QT_MIN(depth - done, QT_SUPERBLOCK) / QT_UNIT;
            for (size_t unit = 0; unit < units; unit++)
                unpack_unit(&w, unit, panel, step);
            if (w.scheme.span == QT_SUPERBLOCK)
                unpack_tail(&w, panel + UNITS * unit_slots(w.scheme) * step, step);
            panel += superblock_slots(w.scheme) * step;
            next_superblock(&w);
        }
    }
}
