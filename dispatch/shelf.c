#include "dispatch/shelf.h"

#include <pthread.h>
#include <stdlib.h>

struct shelved {
    struct shelved *next;
    struct qt_plan *plan;
    int threads;
    size_t max_pack_bytes;
};

struct qt_shelf {
    struct qt_planner *planner;
    pthread_mutex_t lock;
    struct shelved *plans; // a model has about a dozen shapes
};

struct qt_shelf *qt_shelf_new(const struct qt_settings *settings, const struct qt_plan_host *host) {
    struct qt_planner *planner = qt_planner_load(settings, host, QT_DB_PEEK);
    struct qt_shelf *shelf = planner ? malloc(sizeof *shelf) : NULL;
    if (shelf)
        *shelf = (struct qt_shelf){.planner = planner, .lock = PTHREAD_MUTEX_INITIALIZER};
    else
        qt_planner_free(planner);
    return shelf;
}

void qt_shelf_free(struct qt_shelf *shelf) {
    if (!shelf)
        return;
    for (struct shelved *next; shelf->plans; shelf->plans = next) {
        next = shelf->plans->next;
        qt_plan_free(shelf->plans->plan);
        free(shelf->plans);
    }
    qt_planner_free(shelf->planner);
    free(shelf);
}

const char *qt_shelf_notice(const struct qt_shelf *shelf) {
    return qt_planner_status(shelf->planner)->message.text;
}

static const struct qt_plan *find_or_make(struct qt_shelf *shelf, const struct qt_shape *shape,
                                          int threads, size_t max_pack_bytes) {
    for (const struct shelved *at = shelf->plans; at; at = at->next) {
        const struct qt_shape *other = &at->plan->shape;
        if (other->format == shape->format && other->m == shape->m && other->k == shape->k &&
            other->experts == shape->experts && at->threads == threads &&
            at->max_pack_bytes == max_pack_bytes)
            return at->plan;
    }
    struct qt_plan *plan = qt_plan_new(shelf->planner, shape, threads, max_pack_bytes);
    struct shelved *added = plan ? malloc(sizeof *added) : NULL;
    if (!added) {
        qt_plan_free(plan);
        return NULL;
    }
    *added = (struct shelved){shelf->plans, plan, threads, max_pack_bytes};
    shelf->plans = added;
    return plan;
}

const struct qt_plan *qt_shelf_plan(struct qt_shelf *shelf, const struct qt_shape *shape,
                                    int threads, size_t max_pack_bytes) {
    pthread_mutex_lock(&shelf->lock);
    const struct qt_plan *plan = find_or_make(shelf, shape, threads, max_pack_bytes);
    pthread_mutex_unlock(&shelf->lock);
    return plan;
}
