// Untuned choices, read from the architecture's table.
#include <pthread.h>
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

// A row that this CPU can run, with its name looked up.
struct choice {
    const struct qt_matmul_variant *variant; // NULL: the handoff
    int max_columns;
};

// Making a plan asks for hundreds of defaults, so each format's rows are sifted once.
static struct {
    int count;
    struct choice at[32];
} choices[QT_FORMAT_COUNT][QT_HOLD_HOST];

static void sift(const struct qt_matmul_default *table, enum qt_format_id format) {
    for (const struct qt_matmul_default *row = table; row->name; row++) {
        const struct qt_matmul_variant *variant =
            qt_matmul_variant_listed(row->name, row->layout, format, UINT32_MAX);
        __auto_type list = &choices[format][row->layout];
        if (covers(row, format) && (variant || strcmp(row->name, QT_HANDOFF_VECDOT) == 0) &&
            list->count < (int)QT_COUNT(list->at))
            list->at[list->count++] = (struct choice){variant, row->max_columns};
    }
}

static void sift_all(void) {
    for (int format = 0; format < QT_FORMAT_COUNT; format++) {
        sift(qt_formats[format].is_float ? qt_float_defaults : qt_matmul_defaults, format);
        sift(last_resort, format);
    }
}

const struct qt_matmul_variant *qt_matmul_default_variant(enum qt_format_id format,
                                                          enum qt_layout layout, int64_t n,
                                                          uint32_t allowed, bool has_host) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, sift_all);
    for (int i = 0; (int)layout < QT_HOLD_HOST && i < choices[format][layout].count; i++) {
        const struct choice *choice = &choices[format][layout].at[i];
        if (choice->max_columns && n > choice->max_columns)
            continue;
        if (choice->variant ? qt_matmul_variant_applies(choice->variant, format, allowed)
                            : has_host)
            return choice->variant;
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
