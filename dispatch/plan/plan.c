#include "dispatch/plan/plan.h"

#include <stdlib.h>

// Every n is asked about up to the first. Past the second and the largest measured n, no choice
// changes.
enum { EVERY_N_TO = 32, LAST_CHANGE = 4096 };

// A run of n with one choice, which stands for all of them.
struct step {
    int64_t last_n;
    struct qt_choice choice;
};

// The steps for one thread count and hold. The last ends at INT64_MAX.
struct route {
    struct step *steps;
    int count, capacity;
};

struct track {
    int threads;
    struct route routes[2]; // without and with the pack
};

struct qt_routes {
    int count, measured;
    // One for each measured thread count, rising; then one for all far counts; and last one for
    // the machine's likeliest count, if that has to borrow.
    struct track tracks[];
};

static bool is_same_choice(const struct qt_choice *a, const struct qt_choice *b) {
    return a->candidate == b->candidate && a->basis == b->basis && a->race == b->race &&
           a->stand_in == b->stand_in;
}

static bool extend(struct route *route, int64_t last_n, const struct qt_choice *choice) {
    if (route->count && is_same_choice(&route->steps[route->count - 1].choice, choice)) {
        route->steps[route->count - 1].last_n = last_n;
        return true;
    }
    if (route->count == route->capacity) {
        route->capacity = 2 * route->count + 8;
        void *grown = reallocarray(route->steps, route->capacity, sizeof *route->steps);
        if (!grown)
            return false;
        route->steps = grown;
    }
    route->steps[route->count++] = (struct step){last_n, *choice};
    return true;
}

// Extends the route to `n`, where `choice` holds, and bisects wherever the choice changes on the
// way.
static bool extend_to(struct route *route, const struct qt_question *q, int64_t n,
                      const struct qt_choice *choice) {
    for (;;) {
        const struct step *last = &route->steps[route->count - 1];
        if (n == last->last_n + 1 || is_same_choice(&last->choice, choice))
            return extend(route, n, choice);
        const int64_t middle = last->last_n + (n - last->last_n) / 2;
        const struct qt_choice between = qt_choose(q, middle);
        if (!extend_to(route, q, middle, &between))
            return false;
    }
}

static bool find_route(struct route *route, const struct qt_question *q) {
    const struct qt_neighbours *measured = &q->neighbours;
    struct qt_choice choice = qt_choose(q, 1);
    bool ok = extend(route, 1, &choice);
    for (int64_t n = 1, i = 0; ok;) {
        while (i < measured->count && measured->at[i].race->n <= n)
            i++;
        const int64_t usual = n < EVERY_N_TO ? n + 1 : n < LAST_CHANGE ? 2 * n : INT64_MAX;
        n = i < measured->count ? QT_MIN(usual, measured->at[i].race->n) : usual;
        if (n == INT64_MAX)
            return extend(route, n, &choice);
        choice = qt_choose(q, n);
        ok = extend_to(route, q, n, &choice);
    }
    return false;
}

// The least thread count above `threads` at which the format was measured, or 0.
static int next_threads(const struct qt_neighbours *measured, int threads) {
    int next = 0;
    for (int i = 0; i < measured->count; i++) {
        const int other = measured->at[i].race->threads;
        if (other > threads && (!next || other < next))
            next = other;
    }
    return next;
}

static struct qt_routes *new_routes(const struct qt_neighbours *measured, int likeliest) {
    int count = 0;
    bool borrows = false;
    for (int threads = 0; (threads = next_threads(measured, threads)); count++)
        borrows |= qt_are_near_threads(threads, likeliest);
    borrows &= next_threads(measured, likeliest - 1) != likeliest;
    struct qt_routes *routes = calloc(1, sizeof *routes + (count + 2) * sizeof(struct track));
    if (!routes)
        return NULL;
    routes->measured = count;
    routes->count = count + 1 + borrows;
    routes->tracks[count + 1].threads = likeliest;
    for (int i = 0, threads = 0; i <= count; i++)
        routes->tracks[i].threads = threads = i < count ? next_threads(measured, threads) : 1;
    return routes;
}

// The count's own, or else the nearest measured one by ratio if that is near, or else the far one.
static const struct track *track_for(const struct qt_routes *routes, int64_t threads) {
    const struct track *track = routes->tracks, *far = track + routes->measured;
    if (routes->count > routes->measured + 1 && far[1].threads == threads)
        return &far[1];
    while (track + 1 < far && threads * threads > (int64_t)track[0].threads * track[1].threads)
        track++;
    return qt_are_near_threads(track->threads, threads) ? track : far;
}

static bool find_routes(struct qt_plan *plan, struct qt_question q) {
    const int neighbours = q.neighbours.count;
    for (int i = 0; i < plan->routes->count; i++) {
        struct route *routes = plan->routes->tracks[i].routes;
        q.threads = plan->routes->tracks[i].threads;
        q.hold = plan->hold;
        q.neighbours.count = i == plan->routes->measured ? 0 : neighbours;
        if (!find_route(&routes[true], &q))
            return false;
        for (int step = 0; step < routes[true].count; step++) {
            const struct qt_candidate *candidate = routes[true].steps[step].choice.candidate;
            plan->reads_original |= candidate->is_handoff || candidate->hold == QT_HOLD_NATIVE;
        }
        q.hold = QT_HOLD_NATIVE;
        if (plan->pack_bytes && !find_route(&routes[false], &q))
            return false;
    }
    return true;
}

static bool fill_in(struct qt_plan *plan, struct qt_question q, uint32_t fitting) {
    const struct qt_operation *operation = q.shape.operation;
    for (enum qt_hold hold = 0; hold < QT_HOLD_COUNT; hold++)
        q.handoffs[hold] = qt_handoff_of(operation, hold);
    if (!qt_has_weights(operation)) {
        plan->basis = qt_choose(&q, 1).basis;
        return find_routes(plan, q);
    }

    const struct qt_hold_choice choice = qt_choose_hold(&q, fitting);
    plan->hold = choice.hold;
    plan->basis = choice.basis;
    plan->doubtful = choice.doubtful;
    for (enum qt_hold hold = 0; hold < QT_HOLD_COUNT; hold++)
        plan->seconds[hold] = choice.seconds[hold];
    if (plan->hold == QT_HOLD_PACKED || plan->hold == QT_HOLD_EXPANDED)
        plan->pack_bytes = operation->stored_bytes(&q.shape, plan->hold);
    if (!find_routes(plan, q))
        return false;
    const size_t original =
        plan->reads_original ? operation->stored_bytes(&q.shape, QT_HOLD_NATIVE) : 0;
    plan->reward = plan->pack_bytes ? choice.saving / (double)(plan->pack_bytes + original) : 0;
    return true;
}

struct qt_plan *qt_plan_new(const struct qt_races *races, const struct qt_series_index *index,
                            const struct qt_shape *shape, int threads, uint32_t fitting) {
    struct qt_question q = {.races = races,
                            .shape = *shape,
                            .vetoed_until = qt_vetoed_until(races, shape),
                            .threads = threads ? threads : races->threads};
    struct qt_plan *plan = calloc(1, sizeof *plan);
    const bool ok = plan && qt_find_neighbours(index, shape, &q.neighbours) &&
                    (plan->routes = new_routes(&q.neighbours, races->threads)) &&
                    fill_in(plan, q, fitting);
    free(q.neighbours.at);
    if (!ok) {
        qt_plan_free(plan);
        return NULL;
    }
    plan->shape = *shape;
    return plan;
}

void qt_plan_free(struct qt_plan *plan) {
    if (!plan)
        return;
    for (int i = 0; plan->routes && i < plan->routes->count; i++) {
        free(plan->routes->tracks[i].routes[false].steps);
        free(plan->routes->tracks[i].routes[true].steps);
    }
    free(plan->routes);
    free(plan);
}

static const struct step *step_at(const struct qt_plan *plan, bool has_pack, int64_t n,
                                  int threads) {
    const struct track *track = track_for(plan->routes, threads);
    const struct route *route = &track->routes[has_pack || !plan->pack_bytes];
    int first = 0;
    for (int last = route->count - 1; first < last;) {
        const int middle = first + (last - first) / 2;
        if (route->steps[middle].last_n < n)
            first = middle + 1;
        else
            last = middle;
    }
    return &route->steps[first];
}

const struct qt_candidate *qt_plan_lookup(const struct qt_plan *plan, bool has_pack, int64_t n,
                                          int threads) {
    const struct qt_candidate *candidate = step_at(plan, has_pack, n, threads)->choice.candidate;
    return candidate->is_handoff ? NULL : candidate;
}

struct qt_choice qt_plan_explain(const struct qt_plan *plan, bool has_pack, int64_t n, int threads,
                                 int64_t *last_n) {
    const struct step *step = step_at(plan, has_pack, n, threads);
    struct qt_choice choice = step->choice;
    if (choice.basis == QT_BASIS_MEASURED && choice.race->threads != threads)
        choice.basis = QT_BASIS_BORROWED;
    if (last_n)
        *last_n = step->last_n;
    return choice;
}
