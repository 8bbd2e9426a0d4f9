#include "dispatch/plan/budget.h"

#include <stdlib.h>

enum { PACK_ALIGNMENT = 64 };

size_t qt_slice_bytes(const struct qt_plan *plan, enum qt_hold hold) {
    return hold == QT_HOLD_NATIVE ? plan->shape.operation->stored_bytes(&plan->shape, hold)
                                  : QT_DIV_UP(plan->pack_bytes, PACK_ALIGNMENT) * PACK_ALIGNMENT;
}

size_t qt_original_bytes(const struct qt_tensor_plan *tensor) {
    return qt_slice_bytes(tensor->plan, QT_HOLD_NATIVE) * (size_t)tensor->slices;
}

size_t qt_pack_bytes(const struct qt_tensor_plan *tensor) {
    return qt_slice_bytes(tensor->plan, QT_HOLD_PACKED) * (size_t)tensor->slices;
}

int64_t qt_charged_bytes(const struct qt_tensor_plan *tensor) {
    const size_t pack = qt_pack_bytes(tensor);
    return (int64_t)(pack && tensor->plan->reads_original ? pack + qt_original_bytes(tensor)
                                                          : pack);
}

const struct qt_plan *qt_first_plan(struct qt_planner *planner, const struct qt_shape *shape,
                                    int64_t slices, int threads) {
    const int64_t budget = qt_planner_races(planner)->settings.pack_bytes;
    return qt_planner_plan(planner, shape, threads, (size_t)(budget / slices));
}

// Positions come last, because a report does not know where the hook will find the tensors.
static int by_falling_reward(const void *left, const void *right) {
    const struct qt_tensor_plan *a = *(struct qt_tensor_plan *const *)left;
    const struct qt_tensor_plan *b = *(struct qt_tensor_plan *const *)right;
    if (a->plan->reward != b->plan->reward)
        return a->plan->reward > b->plan->reward ? -1 : 1;
    const int order = qt_compare_shapes(&a->plan->shape, &b->plan->shape);
    if (order || a->slices != b->slices)
        return order ? order : a->slices < b->slices ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

// An expanded pack takes the room of several plain ones, so the least rewarding become plain until
// all packs fit.
static void shrink_to_fit(struct qt_tensor_plan **tensors, size_t count, int64_t room) {
    for (size_t i = 0; i < count; i++)
        room -= qt_charged_bytes(tensors[i]);
    for (size_t i = count; i-- && room < 0;) {
        struct qt_tensor_plan *tensor = tensors[i];
        const struct qt_plan *plan = tensor->plan;
        if (plan->hold != QT_HOLD_EXPANDED)
            continue;
        plan =
            qt_planner_plan(tensor->planner, &plan->shape, tensor->threads, plan->pack_bytes - 1);
        if (plan && plan->hold == QT_HOLD_PACKED) {
            room += qt_charged_bytes(tensor);
            tensor->plan = plan;
            room -= qt_charged_bytes(tensor);
        }
    }
}

void qt_share_room(struct qt_tensor_plan **tensors, size_t count, int64_t room) {
    qsort((void *)tensors, count, sizeof(struct qt_tensor_plan *), by_falling_reward);
    shrink_to_fit(tensors, count, room);
    qsort((void *)tensors, count, sizeof(struct qt_tensor_plan *), by_falling_reward);
    for (size_t i = 0; i < count; i++) {
        const int64_t charge = qt_charged_bytes(tensors[i]);
        tensors[i]->over_budget = charge && charge > room;
        room -= tensors[i]->over_budget ? 0 : charge;
    }
}
