// Untuned choices, read from the architecture's table.
#include <string.h>

#include "variants/matmul/listing.h"

static const struct qt_matmul_default last_resort[] = {
    {QT_HANDOFF_VECDOT, QT_NATIVE, 0, 0},         {"rowdot/portable/1x4", QT_NATIVE, 0, 4},
    {"standard/portable/16x4", QT_NATIVE, 0, 0},  {"gemv/portable/16x4", QT_PACKED, 0, 4},
    {"standard/portable/16x4", QT_PACKED, 0, 0},  {"float-gemv/portable/16x1", QT_NATIVE, 0, 2},
    {"float/portable/16x3k512", QT_NATIVE, 0, 0}, {0},
};

static bool covers(const struct qt_matmul_default *row, enum qt_format_id format) {
    return !row->covers || row->covers(format);
}

const struct qt_matmul_variant *qt_matmul_default_variant(enum qt_format_id format,
                                                          enum qt_layout layout, int64_t n,
                                                          uint32_t allowed, bool has_host) {
    const struct qt_matmul_default *const tables[] = {
        qt_formats[format].is_float ? qt_float_defaults : qt_matmul_defaults, last_resort};
    for (size_t t = 0; t < QT_COUNT(tables); t++) {
        for (const struct qt_matmul_default *row = tables[t]; row->name; row++) {
            if (row->layout != layout || !covers(row, format) ||
                (row->max_columns && n > row->max_columns))
                continue;
            if (has_host && strcmp(row->name, QT_HANDOFF_VECDOT) == 0)
                return NULL;
            const struct qt_matmul_variant *variant =
                qt_matmul_variant_listed(row->name, layout, format, allowed);
            if (variant)
                return variant;
        }
    }
    return NULL;
}

enum qt_layout qt_matmul_default_layout(enum qt_format_id format, uint32_t allowed) {
    for (const struct qt_matmul_default *row = qt_matmul_defaults; row->name; row++)
        if (covers(row, format) &&
            qt_matmul_variant_listed(row->name, row->layout, format, allowed))
            return row->layout;
    return QT_NATIVE;
}

bool qt_matmul_ggml_has_amx_for(const struct qt_shape *shape) {
    enum { ROW_MULTIPLE = 32 };
    const int f = shape->format;
    return (f == QT_Q4_0 || f == QT_Q4_1 || f == QT_Q8_0 || f == QT_Q4_K || f == QT_Q5_K ||
            f == QT_Q6_K || f == QT_IQ4_XS) &&
           !shape->sizes[QT_EXPERTS] && shape->sizes[QT_M] % ROW_MULTIPLE == 0;
}
