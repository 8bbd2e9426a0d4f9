// Builds the list of variants, once, from the architecture's listings.
#include "variants/attention/registry.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "variants/attention/block.h"
#include "variants/attention/listing.h"

enum { MAX_VARIANTS = 64, STREAM_ROWS = 32 };

static const struct qt_attention_listing portable[] = {
    {"portable", 0, .vector_unit = {QT_KERNEL(qt_attention_portable)},
     .outdone_by = QT_CPU_AVX2 | QT_CPU_NEON | QT_CPU_POWER9},
    {0},
};

// Each instruction set has these variants. The first of a family is its default.
static const struct blocking {
    const struct qt_attention_family *family;
    int rows, min_n, max_n;
} blockings[] = {
    {&qt_attention_tiles, 192, 0, 0},
    {&qt_attention_tiles, 96, 32, 0}, // for a small second-level cache
    {&qt_attention_stream, STREAM_ROWS, 0, STREAM_ROWS},
};

static struct qt_attention_variant variants[MAX_VARIANTS];
static int variant_count;
static struct qt_candidate handoff = {QT_HANDOFF_HOST, .is_handoff = true, .hold = QT_HOLD_NATIVE};

static void add(const struct qt_attention_listing *listing, const struct blocking *blocking) {
    struct qt_attention_variant *v = &variants[variant_count++];
    *v = (struct qt_attention_variant){.candidate = {.hold = QT_HOLD_NATIVE,
                                                     .features = listing->features,
                                                     .min_n = blocking->min_n,
                                                     .max_n = blocking->max_n,
                                                     .outdone_by = listing->outdone_by},
                                       .family = blocking->family,
                                       .vector_unit = listing->vector_unit.lookup,
                                       .extension = listing->extension.lookup,
                                       .run = listing->run ? listing->run : qt_attention_drive,
                                       .block_rows = blocking->rows};
    (void)snprintf(v->candidate.name, sizeof v->candidate.name, "attention-%s/%s/r%d",
                   v->family->name, listing->isa, v->block_rows);
    (void)snprintf(v->candidate.revision, sizeof v->candidate.revision, "%.12s%.8s-%.8s%.8s",
                   qt_revision_of(listing->vector_unit.code),
                   v->extension ? qt_revision_of(listing->extension.code) : "",
                   qt_revision_of(QT_CODE(qt_attention_drive)), qt_revision_of(v->family->code));
    for (int format = 0; format < QT_ATTENTION_FORMAT_COUNT; format++) {
        struct qt_attention_kernel kernel;
        v->candidate.formats[format] = qt_attention_look_up(v, format, &kernel);
    }
}

static void add_all(const struct qt_attention_listing *listing) {
    const uint32_t features = qt_cpu_features();
    for (; listing->isa; listing++)
        for (size_t i = 0; i < QT_COUNT(blockings) && variant_count < MAX_VARIANTS; i++)
            if (!(listing->features & ~features) &&
                (!listing->tiles_only || blockings[i].family == &qt_attention_tiles))
                add(listing, &blockings[i]);
}

static void build(void) {
    add_all(qt_attention_listings);
    add_all(portable);
    memset(handoff.formats, true, QT_ATTENTION_FORMAT_COUNT);
}

static void build_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, build);
}

const struct qt_candidate *qt_attention_candidate_at(int index) {
    build_once();
    if (index < 0 || index > variant_count)
        return NULL;
    return index < variant_count ? &variants[index].candidate : &handoff;
}

// A portable variant always applies.
static const struct qt_attention_variant *best_of(const struct qt_attention_family *family,
                                                  int format, uint32_t allowed) {
    build_once();
    const struct qt_attention_variant *v = variants;
    while (v->family != family || !qt_applies(&v->candidate, format, allowed))
        v++;
    return v;
}

// `tiles` is faster once a KV head's rows repay converting its cells, if they fill their vectors.
// A few tokens are often those of a server's slots, which share no cell, so they need more rows.
static bool suits_tiles(const struct qt_attention_variant *tiles, int format, int64_t n,
                        int64_t rows) {
    enum { FEW_TOKENS = 8, LEAST_ROWS = 16, AMPLE_ROWS = 48 };
    if (n > STREAM_ROWS || rows >= AMPLE_ROWS)
        return true;
    struct qt_attention_kernel kernel;
    qt_attention_look_up(tiles, format, &kernel);
    const int64_t padded = QT_DIV_UP(rows, kernel.lanes) * kernel.lanes;
    return n > FEW_TOKENS && rows >= LEAST_ROWS && 8 * rows >= 7 * padded;
}

const struct qt_candidate *qt_attention_default_variant(const struct qt_shape *shape,
                                                        enum qt_hold hold, int64_t n,
                                                        uint32_t allowed, bool has_host) {
    const int64_t rows = n * (shape->sizes[QT_HEADS] / shape->sizes[QT_KV_HEADS]);
    const struct qt_attention_variant *v = best_of(&qt_attention_tiles, shape->format, allowed);
    if (!suits_tiles(v, shape->format, n, rows))
        v = best_of(&qt_attention_stream, shape->format, allowed);
    const bool is_portable = !v->candidate.features;
    return hold != QT_HOLD_NATIVE || (has_host && is_portable) ? NULL : &v->candidate;
}

int64_t qt_attention_peak_loop(uint32_t allowed) {
    enum { ROUNDS = 250000 };
    const int format = qt_attention_format(QT_CACHE_F32, QT_CACHE_F32);
    struct qt_attention_kernel kernel;
    qt_attention_look_up(best_of(&qt_attention_tiles, format, allowed), format, &kernel);
    return kernel.peak(ROUNDS);
}
