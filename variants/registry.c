// Builds the list of variants, once, from the architecture's listings.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "kernels/portable/portable.h"
#include "variants/driver.h"
#include "variants/registry.h"

enum { MAX_VARIANTS = 256 };

static const struct qt_listing portable[] = {
    {"standard/portable/16x4", 0, qt_portable_standard, QT_PACKED_OR_NATIVE, 1024, 1,
     QT_COLUMNS(4, 0)},
    {"gemv/portable/16x4", 0, qt_portable_gemv, QT_BIT(QT_PACKED), 0, 1, QT_COLUMNS(0, 4)},
    {"rowdot/portable/1x4", 0, qt_portable_rowdot, QT_BIT(QT_NATIVE), 0, 1, QT_COLUMNS(0, 4)},
    {0},
};

static struct qt_variant variants[MAX_VARIANTS];
static const char *listing_names[MAX_VARIANTS];
static int variant_count;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void add(const struct qt_listing *listing, enum qt_layout layout, const char *prefix,
                uint32_t formats) {
    if (variant_count == MAX_VARIANTS)
        return; // the registry's test fails on a listing that is missing
    struct qt_variant *v = &variants[variant_count];
    *v = (struct qt_variant){.features = listing->features,
                             .layout = layout,
                             .min_columns = listing->min_columns,
                             .max_columns = listing->max_columns,
                             .outdone_by = listing->outdone_by,
                             .depth = listing->depth,
                             .stack = QT_MAX(listing->stack, 1),
                             .run = qt_drive};
    (void)snprintf(v->name, sizeof v->name, "%s%s-%s", prefix, listing->name,
                   qt_layout_name(layout));
    for (int id = 0; id < QT_FORMAT_COUNT; id++)
        if ((formats & QT_BIT(id)) && listing->lookup(&qt_formats[id], &v->kernels[id]))
            v->formats |= QT_BIT(id);
    if (v->formats)
        listing_names[variant_count++] = listing->name;
}

static void add_all(const struct qt_listing *listing) {
    const uint32_t features = qt_cpu_features();
    uint32_t grids = 0;
    for (int id = 0; id < QT_FORMAT_COUNT; id++)
        grids |= (uint32_t)qt_formats[id].grid << id;
    for (; listing->name; listing++) {
        if (listing->features & ~features)
            continue;
        const bool gemv = strncmp(listing->name, "gemv/", strlen("gemv/")) == 0;
        for (int layout = 0; layout < QT_LAYOUT_COUNT; layout++) {
            if (!(listing->layouts & QT_BIT(layout)))
                continue;
            add(listing, layout, "", gemv ? ~grids : ~0u);
            if (gemv)
                add(listing, layout, "grid-", grids);
        }
    }
}

static void build(void) {
    add_all(qt_listings);
    add_all(portable);
}

int qt_variant_count(void) {
    pthread_once(&once, build);
    return variant_count;
}

const struct qt_variant *qt_variant_at(int index) {
    return index >= 0 && index < qt_variant_count() ? &variants[index] : NULL;
}

const struct qt_variant *qt_variant_named(const char *name) {
    for (int i = 0; i < qt_variant_count(); i++)
        if (strcmp(variants[i].name, name) == 0)
            return &variants[i];
    return NULL;
}

const struct qt_variant *qt_variant_listed(const char *listing, enum qt_layout layout,
                                           enum qt_format_id format, uint32_t allowed) {
    const int count = qt_variant_count();
    for (int i = 0; i < count; i++)
        if (variants[i].layout == layout && qt_variant_applies(&variants[i], format, allowed) &&
            strcmp(listing_names[i], listing) == 0)
            return &variants[i];
    return NULL;
}

const char *qt_variant_revision(void) {
    return QT_REVISION;
}

const char *qt_layout_name(enum qt_layout layout) {
    static const char *const names[QT_LAYOUT_COUNT] = {"native", "packed", "expanded"};
    return names[layout];
}
