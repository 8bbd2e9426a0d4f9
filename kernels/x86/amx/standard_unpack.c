// Copies packed tiles to the standard kernels' panel.
#include "kernels/x86/amx/standard.h"

QT_INLINE void unpack_unit(struct rows rows, size_t unit, struct standard_panel *panel) {
    const int run = qt_standard_amx_depth(rows.f);
    // All are read before any is stored: a store could alias them.
    vlanes quads[QUADS];
    QT_UNROLL
    for (int quad = 0; quad < QUADS; quad++)
        quads[quad] = signed_values(rows, unit, quad);
    QT_UNROLL
    for (int quad = 0; quad < QUADS; quad++)
        panel->quads[unit * QUADS + quad] = quads[quad];
    QT_UNROLL
    for (int part = 0; part < QT_UNIT / run; part++) {
        const size_t at = unit * (QT_UNIT / run) + part;
        const vfloats scale = packed_scale(rows, at * run);
        panel->factors[at] =
            (vlanes)(rows.f->group ? scale * to_floats(packed_sub(rows, at)) : scale);
    }
    if (rows.f->has_min && !rows.f->group)
        panel->unit_mins[unit] = (vlanes)packed_min(rows, unit);
}

static void clear_unit(size_t unit, struct standard_panel *panel) {
    memset(&panel->quads[unit * QUADS], 0, QUADS * sizeof(vlanes));
    memset(&panel->factors[unit], 0, sizeof(vlanes));
    memset(&panel->unit_mins[unit], 0, sizeof(vlanes));
}

QT_INLINE void unpack(const struct qt_format *f, const uint8_t *superblock, int depth, int tiles,
                      struct standard_panel *panel) {
    for (int left = depth; left > 0; left -= QT_SUPERBLOCK, panel += tiles) {
        const size_t units = QT_MIN(left / QT_UNIT, UNITS);
        const struct rows rows = {f, superblock, 0};
        for (size_t unit = 0; unit < units; unit++)
            unpack_unit(rows, unit, panel);
        if (pairs_of(f))
            unpack_sub_mins(rows, &panel->sub_mins);
        if (f->block == QT_UNIT && units % 2)
            clear_unit(units, panel);
        superblock += qt_tile_bytes(f, QT_PACKED, QT_SUPERBLOCK);
    }
}

typedef void unpack_fn(const uint8_t *tile, int depth, int tiles, struct standard_panel *panel);

// clang-format off
#define UNPACK(format, ...) \
    static void unpack_##format(const uint8_t *tile, int depth, int tiles, struct standard_panel *panel) { \
        unpack(&qt_formats[QT_##format], tile, depth, tiles, panel); \
    }
#define UNPACK_ENTRY(format, ...) unpack_##format,
QT_FORMATS(UNPACK)
static unpack_fn *const unpackers[] = {QT_FORMATS(UNPACK_ENTRY)};
// clang-format on

void qt_unpack_standard_amx(const struct qt_job *job, int rows) {
    const int tiles = rows / QT_TILE_ROWS;
    for (int tile = 0; tile < tiles; tile++)
        unpackers[job->format->id](job->tiles[tile], job->depth, tiles,
                                   (struct standard_panel *)job->panel + tile);
}
