// Builds the list of variants, once, from the architecture's listings.
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "kernels/floats/kernels.h"
#include "kernels/portable/portable.h"
#include "variants/matmul/driver.h"
#include "variants/matmul/floats/blocking.h"

enum { MAX_VARIANTS = 256 };

static const struct qt_matmul_listing portable[] = {
    {"standard/portable/16x4", 0, QT_KERNEL(qt_portable_standard), QT_PACKED_OR_NATIVE, 1024, 1,
     QT_COLUMNS(4, 0)},
    {"gemv/portable/16x4", 0, QT_KERNEL(qt_portable_gemv), QT_BIT(QT_PACKED), 0, 1,
     QT_COLUMNS(0, 4)},
    {"rowdot/portable/1x4", 0, QT_KERNEL(qt_portable_rowdot), QT_BIT(QT_NATIVE), 0, 1,
     QT_COLUMNS(0, 4)},
    {0},
};

static const struct qt_matmul_listing portable_floats[] = {
    {"float-gemv/portable/16x1", 0, QT_KERNEL(qt_float_gemv_portable_16x1), FLOAT_GEMV(0, 2)},
    {"float/portable/16x3k512", 0, QT_KERNEL(qt_float_portable), FLOAT_PANELS(512, 4)},
    {"precise/portable/16x3k512", 0, QT_KERNEL(qt_precise_portable),
     PRECISE(QT_PACKED_OR_NATIVE, 512, 4)},
    {0},
};

static struct qt_matmul_variant variants[MAX_VARIANTS];
static const char *listing_names[MAX_VARIANTS];
static int variant_count;
static pthread_once_t once = PTHREAD_ONCE_INIT;

// A variant's code is its kernel and the driver, and its blocking. Only a variant that reads the
// file's blocks transcodes them while it runs.
static void set_revision(struct qt_matmul_variant *v, const struct qt_matmul_listing *listing) {
    (void)snprintf(v->candidate.revision, sizeof v->candidate.revision, "%.12s-%.8s%.8s-%dx%d",
                   qt_revision_of(listing->code), qt_revision_of(QT_CODE(qt_matmul_drive)),
                   v->layout == QT_NATIVE ? qt_revision_of(QT_CODE(qt_pack)) : "", v->stack,
                   v->depth);
}

enum selection { ALL_FORMATS, WITHOUT_GRIDS, ONLY_GRIDS };

static void add(const struct qt_matmul_listing *listing, enum qt_layout layout,
                enum selection selection, int formats) {
    if (variant_count == MAX_VARIANTS)
        return; // the registry's test fails on a listing that is missing
    struct qt_matmul_variant *v = &variants[variant_count];
    *v = (struct qt_matmul_variant){.candidate = {.hold = (enum qt_hold)layout,
                                                  .precise = listing->precise,
                                                  .only_for_blas = listing->only_for_blas,
                                                  .features = listing->features,
                                                  .min_n = listing->min_columns,
                                                  .max_n = listing->max_columns,
                                                  .outdone_by = listing->outdone_by},
                                    .layout = layout,
                                    .depth = listing->depth,
                                    .streams = listing->streams,
                                    .stack = QT_MAX(listing->stack, 1),
                                    .run = listing->run ? listing->run : qt_matmul_drive};
    (void)snprintf(v->candidate.name, sizeof v->candidate.name, "%s%s-%s",
                   selection == ONLY_GRIDS ? "grid-" : "", listing->name,
                   qt_hold_name(v->candidate.hold));
    set_revision(v, listing);
    bool takes_any = false;
    for (int id = 0; id < formats; id++) {
        const struct qt_format *format = &qt_formats[id];
        if (selection == ALL_FORMATS || format->grid == (selection == ONLY_GRIDS))
            takes_any |= v->candidate.formats[id] = listing->lookup(format, &v->kernels[id]);
    }
    if (takes_any)
        listing_names[variant_count++] = listing->name;
}

// Offers the listings the first `formats` formats.
static void add_all(const struct qt_matmul_listing *listing, int formats) {
    const uint32_t features = qt_cpu_features();
    for (; listing->name; listing++) {
        if (listing->features & ~features)
            continue;
        const bool gemv = strncmp(listing->name, "gemv/", strlen("gemv/")) == 0;
        for (int layout = 0; layout < QT_LAYOUT_COUNT; layout++) {
            if (!(listing->layouts & QT_BIT(layout)))
                continue;
            add(listing, layout, gemv ? WITHOUT_GRIDS : ALL_FORMATS, formats);
            if (gemv)
                add(listing, layout, ONLY_GRIDS, formats);
        }
    }
}

static void build(void) {
    add_all(qt_matmul_listings, QT_QUANTIZED_COUNT);
    add_all(portable, QT_QUANTIZED_COUNT);
    add_all(qt_float_listings, QT_FORMAT_COUNT);
    add_all(portable_floats, QT_FORMAT_COUNT);
}

int qt_matmul_variant_count(void) {
    pthread_once(&once, build);
    return variant_count;
}

const struct qt_matmul_variant *qt_matmul_variant_at(int index) {
    return index >= 0 && index < qt_matmul_variant_count() ? &variants[index] : NULL;
}

const struct qt_matmul_variant *qt_matmul_variant_named(const char *name) {
    for (int i = 0; i < qt_matmul_variant_count(); i++)
        if (strcmp(variants[i].candidate.name, name) == 0)
            return &variants[i];
    return NULL;
}

const struct qt_matmul_variant *qt_matmul_variant_listed(const char *listing, enum qt_layout layout,
                                                         enum qt_format_id format,
                                                         uint32_t allowed) {
    const int count = qt_matmul_variant_count();
    for (int i = 0; i < count; i++)
        if (variants[i].layout == layout &&
            qt_matmul_variant_applies(&variants[i], format, allowed) &&
            strcmp(listing_names[i], listing) == 0)
            return &variants[i];
    return NULL;
}
