#include "dispatch/plan/budget.h"

#include <math.h>
#include <stdlib.h>

size_t qt_slice_bytes(const struct qt_plan *plan, enum qt_hold hold) {
    return hold == QT_HOLD_NATIVE
               ? plan->shape.operation->stored_bytes(&plan->shape, hold)
               : QT_DIV_UP(plan->pack_bytes, QT_PACK_ALIGNMENT) * QT_PACK_ALIGNMENT;
}

size_t qt_original_bytes(const struct qt_tensor_plan *tensor) {
    return qt_slice_bytes(tensor->plan, QT_HOLD_NATIVE) * (size_t)tensor->slices;
}

size_t qt_pack_bytes(const struct qt_tensor_plan *tensor) {
    return qt_slice_bytes(tensor->plan, QT_HOLD_PACKED) * (size_t)tensor->slices;
}

static int64_t bytes_with_pack(const struct qt_tensor_plan *tensor) {
    return (int64_t)(qt_pack_bytes(tensor) +
                     (qt_keeps_original(tensor) ? qt_original_bytes(tensor) : 0));
}

int64_t qt_charged_bytes(const struct qt_tensor_plan *tensor) {
    return tensor->plan->pack_bytes && !tensor->shared ? bytes_with_pack(tensor) : 0;
}

int64_t qt_resident_bytes(const struct qt_tensor_plan *tensor) {
    return qt_gets_pack(tensor) ? bytes_with_pack(tensor) : (int64_t)qt_original_bytes(tensor);
}

// What a private pack adds to the tensor's resident bytes. The few percent of the formats of 4 bits
// and more count as nothing, so that those are packed even in a model that is larger than memory.
static int64_t growth_of(const struct qt_tensor_plan *tensor) {
    const int64_t original = (int64_t)qt_original_bytes(tensor);
    const int64_t growth = qt_charged_bytes(tensor) - original;
    return growth > original / 16 ? growth : 0;
}

const struct qt_plan *qt_first_plan(struct qt_planner *planner, const struct qt_shape *shape,
                                    int64_t slices, int threads) {
    const int64_t budget = qt_planner_races(planner)->settings.pack_bytes;
    return qt_planner_plan(planner, shape, threads, (size_t)(budget / slices));
}

bool qt_would_pack(struct qt_planner *planner, const struct qt_shape *shape) {
    const struct qt_plan *plan = qt_planner_plan(planner, shape, QT_LIKELIEST_THREADS, SIZE_MAX);
    return plan && plan->pack_bytes;
}

// Untuned, repacking wins where qtune itself would have packed: both make few columns fast.
bool qt_prefers_repacking(const struct qt_tensor_plan *tensor) {
    const struct qt_plan *plan = tensor->plan;
    if (plan->hold == QT_HOLD_HOST || plan->basis == QT_BASIS_FORCED)
        return plan->hold == QT_HOLD_HOST;
    const double native = plan->seconds[QT_HOLD_NATIVE], host = plan->seconds[QT_HOLD_HOST];
    const bool would_pack = plan->pack_bytes || qt_would_pack(tensor->planner, &plan->shape);
    return would_pack && (!native || !host || host < native);
}

// The two things that packs use up.
struct cost {
    int64_t charges, growth;
};

static void add_cost(struct cost *sum, const struct qt_tensor_plan *tensor, int sign) {
    sum->charges += sign * qt_charged_bytes(tensor);
    sum->growth += sign * growth_of(tensor);
}

static bool exceeds(struct cost cost, struct cost limit) {
    return cost.charges > limit.charges || cost.growth > limit.growth;
}

static struct cost cost_of_all(struct qt_tensor_plan **tensors, size_t count) {
    struct cost all = {0};
    for (size_t i = 0; i < count; i++)
        add_cost(&all, tensors[i], 1);
    return all;
}

// Positions come last, because a report does not know where the hook will find the tensors.
static int by_falling_worth(const void *left, const void *right) {
    const struct qt_tensor_plan *a = *(struct qt_tensor_plan *const *)left;
    const struct qt_tensor_plan *b = *(struct qt_tensor_plan *const *)right;
    if (a->worth != b->worth)
        return a->worth > b->worth ? -1 : 1;
    if (a->plan->reward != b->plan->reward)
        return a->plan->reward > b->plan->reward ? -1 : 1;
    const int order = qt_compare_shapes(&a->plan->shape, &b->plan->shape);
    if (order || a->slices != b->slices)
        return order ? order : a->slices < b->slices ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

// A plan's reward is for each byte that the plan itself keeps resident.
static double saving_of(const struct qt_tensor_plan *tensor) {
    const size_t original = tensor->plan->reads_original ? qt_original_bytes(tensor) : 0;
    return tensor->plan->reward * (double)(qt_pack_bytes(tensor) + original);
}

static void rank(struct qt_tensor_plan **tensors, size_t count, struct cost limit) {
    const struct cost all = cost_of_all(tensors, count);
    const bool growth_binds =
        all.growth > limit.growth &&
        (double)all.growth * (double)limit.charges > (double)all.charges * (double)limit.growth;
    for (size_t i = 0; i < count; i++) {
        const int64_t bytes = growth_binds ? growth_of(tensors[i]) : qt_charged_bytes(tensors[i]);
        // Rounded, so that equal rewards tie whatever the number of slices.
        tensors[i]->worth = bytes ? (float)(saving_of(tensors[i]) / (double)bytes) : INFINITY;
    }
    qsort((void *)tensors, count, sizeof(struct qt_tensor_plan *), by_falling_worth);
}

// An expanded pack takes the room of several plain ones, so the least rewarding become plain until
// all packs fit.
static void shrink_to_fit(struct qt_tensor_plan **tensors, size_t count, struct cost limit) {
    struct cost all = cost_of_all(tensors, count);
    for (size_t i = count; i-- && exceeds(all, limit);) {
        struct qt_tensor_plan *tensor = tensors[i];
        const struct qt_plan *plan = tensor->plan;
        if (plan->hold != QT_HOLD_EXPANDED || tensor->shared)
            continue;
        plan =
            qt_planner_plan(tensor->planner, &plan->shape, tensor->threads, plan->pack_bytes - 1);
        if (plan && plan->hold == QT_HOLD_PACKED) {
            add_cost(&all, tensor, -1);
            tensor->plan = plan;
            add_cost(&all, tensor, 1);
        }
    }
}

int64_t qt_share_room(struct qt_tensor_plan **tensors, size_t count, struct qt_room room) {
    struct cost limit = {QT_MAX(room.charges, 0), QT_MAX(room.resident, 0)}, taken = {0};
    for (size_t i = 0; i < count; i++)
        limit.growth = QT_MAX(limit.growth - (int64_t)qt_original_bytes(tensors[i]), 0);
    rank(tensors, count, limit);
    shrink_to_fit(tensors, count, limit);
    rank(tensors, count, limit);
    for (size_t i = 0; i < count; i++) {
        add_cost(&taken, tensors[i], 1);
        tensors[i]->over_budget = exceeds(taken, limit);
        if (tensors[i]->over_budget)
            add_cost(&taken, tensors[i], -1);
    }
    return taken.charges;
}
