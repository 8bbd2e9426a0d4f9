// A plan is the rules of plan_choice.c worked out ahead, into ranges of n for each thread count.
#include <stdlib.h>

#include "dispatch/plan_choice.h"

// Every n is tried up to the first; past the second and the largest measured n nothing changes.
enum { EVERY_N_TO = 32, LAST_CHANGE = 4096 };

struct step {
    int64_t last_n;
    const struct qt_matmul_variant *variant;
};

struct track {
    int threads;
    int first_step[2]; // without and with the pack
};

struct qt_routes {
    const struct qt_planner *planner;
    struct track *tracks; // by rising thread count
    int track_count;
    struct step *steps; // runs that each end at INT64_MAX
    int step_count, step_capacity;
};

const char *qt_hold_name(enum qt_hold hold) {
    return hold == QT_HOLD_HOST ? "host" : qt_layout_name((enum qt_layout)hold);
}

const char *qt_basis_name(enum qt_basis basis) {
    static const char *const names[] = {"default", "measured", "borrowed", "forced"};
    return names[basis];
}

static enum qt_hold hold_in_effect(const struct qt_plan *plan, bool has_pack) {
    return has_pack || !plan->pack_bytes ? plan->hold : QT_HOLD_NATIVE;
}

static bool add_step(struct qt_routes *routes, int64_t last_n, const struct qt_matmul_variant *variant) {
    if (routes->step_count == routes->step_capacity) {
        routes->step_capacity = 2 * routes->step_capacity + 8;
        void *grown = reallocarray(routes->steps, routes->step_capacity, sizeof *routes->steps);
        if (!grown)
            return false;
        routes->steps = grown;
    }
    routes->steps[routes->step_count++] = (struct step){last_n, variant};
    return true;
}

// The next n worth asking about, or 0.
static int64_t next_probe(const struct qt_question *q, int64_t n) {
    if (n < EVERY_N_TO)
        return n + 1;
    int64_t next = n < LAST_CHANGE ? 2 * n : 0;
    for (int i = 0; i < q->planner->formats[q->shape.format].count; i++) {
        const int64_t measured = q->planner->formats[q->shape.format].cells[i].timings->n;
        if (measured > n && (!next || measured < next))
            next = measured;
    }
    return next;
}

static bool add_steps(struct qt_routes *routes, const struct qt_question *q) {
    const struct qt_matmul_variant *current = qt_choose(q, 1).variant;
    for (int64_t n = 1, next; (next = next_probe(q, n)); n = next) {
        if (qt_choose(q, next).variant == current)
            continue;
        while (next - n > 1) {
            const int64_t middle = n + (next - n) / 2;
            *(qt_choose(q, middle).variant == current ? &n : &next) = middle;
        }
        if (!add_step(routes, n, current))
            return false;
        current = qt_choose(q, next).variant;
    }
    return add_step(routes, INT64_MAX, current);
}

// The least thread count above `threads` at which the format was measured, or 0.
static int next_threads(const struct qt_planner *planner, enum qt_format_id format, int threads) {
    int next = 0;
    for (int i = 0; i < planner->formats[format].count; i++) {
        const int measured = planner->formats[format].cells[i].timings->threads;
        if (measured > threads && (!next || measured < next))
            next = measured;
    }
    return next;
}

static bool add_tracks(struct qt_plan *plan) {
    struct qt_routes *routes = plan->routes;
    const struct qt_planner *planner = routes->planner;
    int count = 0;
    for (int threads = 0; (threads = next_threads(planner, plan->shape.format, threads));)
        count++;
    routes->track_count = QT_MAX(count, 1);
    routes->tracks = calloc(routes->track_count, sizeof *routes->tracks);
    if (!routes->tracks)
        return false;

    struct qt_question q = {.planner = planner, .shape = plan->shape};
    for (int i = 0; i < routes->track_count; i++) {
        struct track *track = &routes->tracks[i];
        track->threads = q.threads = count ? next_threads(planner, q.shape.format, q.threads) : 1;
        track->first_step[true] = track->first_step[false] = routes->step_count;
        q.hold = plan->hold;
        if (!add_steps(routes, &q))
            return false;
        for (int step = track->first_step[true]; step < routes->step_count; step++) {
            const struct qt_matmul_variant *variant = routes->steps[step].variant;
            plan->reads_original |= !variant || variant->layout == QT_NATIVE;
        }
        if (!plan->pack_bytes)
            continue;
        track->first_step[false] = routes->step_count;
        q.hold = QT_HOLD_NATIVE;
        if (!add_steps(routes, &q))
            return false;
    }
    return true;
}

struct qt_plan *qt_plan_new(const struct qt_planner *planner, const struct qt_shape *shape,
                            int threads, size_t max_pack_bytes) {
    struct qt_plan *plan = calloc(1, sizeof *plan + sizeof *plan->routes);
    if (!plan)
        return NULL;
    plan->shape = *shape;
    plan->routes = (struct qt_routes *)(plan + 1);
    plan->routes->planner = planner;

    const struct qt_question q = {planner, *shape, threads > 0 ? threads : planner->threads, 0};
    qt_choose_hold(&q, max_pack_bytes, plan);
    if (plan->hold == QT_HOLD_PACKED || plan->hold == QT_HOLD_EXPANDED)
        plan->pack_bytes =
            qt_matrix_bytes(shape->format, (enum qt_layout)plan->hold, shape->m, shape->k);
    if (!add_tracks(plan)) {
        qt_plan_free(plan);
        return NULL;
    }
    if (plan->pack_bytes) {
        const size_t original = shape->m * qt_row_bytes(shape->format, shape->k);
        plan->reward = qt_pack_saving(planner, plan) /
                       (double)(plan->pack_bytes + (plan->reads_original ? original : 0));
    }
    return plan;
}

void qt_plan_free(struct qt_plan *plan) {
    if (!plan)
        return;
    free(plan->routes->tracks);
    free(plan->routes->steps);
    free(plan);
}

// Nearest by ratio.
static const struct track *nearest_track(const struct qt_routes *routes, int64_t threads) {
    const struct track *track = routes->tracks, *last = track + routes->track_count - 1;
    while (track < last && threads * threads > (int64_t)track[0].threads * track[1].threads)
        track++;
    return track;
}

static const struct step *step_at(const struct qt_plan *plan, bool has_pack, int64_t n,
                                  int threads) {
    const struct qt_routes *routes = plan->routes;
    const struct track *track =
        nearest_track(routes, threads > 0 ? threads : routes->planner->threads);
    const struct step *step = &routes->steps[track->first_step[has_pack]];
    while (n > step->last_n)
        step++;
    return step;
}

const struct qt_matmul_variant *qt_plan_lookup(const struct qt_plan *plan, bool has_pack, int64_t n,
                                        int threads) {
    return step_at(plan, has_pack, n, threads)->variant;
}

struct qt_choice qt_plan_explain(const struct qt_plan *plan, bool has_pack, int64_t n,
                                 int threads) {
    const struct qt_planner *planner = plan->routes->planner;
    threads = threads > 0 ? threads : planner->threads;
    const struct qt_question q = {planner, plan->shape,
                                  nearest_track(plan->routes, threads)->threads,
                                  hold_in_effect(plan, has_pack)};
    struct qt_choice choice = qt_choose(&q, QT_MAX(n, 1));
    choice.last_n = step_at(plan, has_pack, n, threads)->last_n;
    if (choice.basis == QT_BASIS_MEASURED && q.threads != threads)
        choice.basis = QT_BASIS_BORROWED;
    return choice;
}
