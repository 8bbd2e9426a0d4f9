#include "dispatch/plan/planner.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "dispatch/plan/load.h"

enum { BUCKETS = 1024 };

// Entries are only ever put at the head of a list, so readers need no lock.
struct entry {
    struct entry *next;
    struct qt_plan *plan;
    int threads;
    uint32_t fitting;
};

struct qt_planner {
    struct qt_races races;
    struct qt_withheld withheld;
    struct qt_series_index index;
    struct entry *_Atomic buckets[BUCKETS];
};

struct qt_planner *qt_planner_untuned(const struct qt_settings *settings,
                                      const struct qt_plan_host *host) {
    struct qt_planner *planner = calloc(1, sizeof *planner);
    if (!planner)
        return NULL;
    qt_races_init(&planner->races, settings, host);
    planner->withheld = qt_find_withheld(settings);
    planner->races.settings.allowed &= ~planner->withheld.features;
    return planner;
}

struct qt_planner *qt_planner_load(const struct qt_settings *settings,
                                   const struct qt_plan_host *host, enum qt_db_mode mode) {
    struct qt_planner *planner = qt_planner_untuned(settings, host);
    if (!planner)
        return NULL;
    qt_races_load(&planner->races, mode);
    if (qt_series_index_build(&planner->index, &planner->races))
        return planner;
    qt_planner_free(planner);
    return NULL;
}

void qt_planner_free(struct qt_planner *planner) {
    if (!planner)
        return;
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct entry *at = planner->buckets[i], *next; at; at = next) {
            next = at->next;
            qt_plan_free(at->plan);
            free(at);
        }
    qt_series_index_free(&planner->index);
    qt_races_clear(&planner->races);
    free(planner);
}

const struct qt_races *qt_planner_races(const struct qt_planner *planner) {
    return &planner->races;
}

struct qt_withheld qt_planner_withheld(const struct qt_planner *planner) {
    return planner->withheld;
}

static uint32_t fitting_holds(const struct qt_shape *shape, size_t max_pack_bytes) {
    uint32_t fitting = 0;
    for (enum qt_hold hold = QT_HOLD_PACKED; hold <= QT_HOLD_EXPANDED; hold++)
        if (qt_has_weights(shape->operation) &&
            shape->operation->stored_bytes(shape, hold) <= max_pack_bytes)
            fitting |= 1u << hold;
    return fitting;
}

// Threads that miss at once each add the plan. Their plans are alike, so that only wastes memory.
const struct qt_plan *qt_planner_plan(struct qt_planner *planner, const struct qt_shape *shape,
                                      int threads, size_t max_pack_bytes) {
    const uint32_t fitting = fitting_holds(shape, max_pack_bytes);
    const uint64_t hash =
        qt_hash_bytes(QT_EMPTY_HASH + shape->format, shape->sizes, sizeof shape->sizes);
    struct entry *_Atomic *bucket = &planner->buckets[hash % BUCKETS];
    for (const struct entry *at = *bucket; at; at = at->next)
        if (at->threads == threads && at->fitting == fitting &&
            !qt_compare_shapes(&at->plan->shape, shape))
            return at->plan;

    struct qt_plan *plan = qt_plan_new(&planner->races, &planner->index, shape, threads, fitting);
    struct entry *added = plan ? malloc(sizeof *added) : NULL;
    if (!added) {
        qt_plan_free(plan);
        return NULL;
    }
    *added = (struct entry){*bucket, plan, threads, fitting};
    while (!atomic_compare_exchange_weak(bucket, &added->next, added))
        continue;
    return plan;
}
