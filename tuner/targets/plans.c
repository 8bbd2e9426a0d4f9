#include "tuner/targets/plans.h"

#include "dispatch/packs/store.h"
#include "tuner/cli/output.h"

#include <stdlib.h>

static int64_t tensors_of(const struct qt_target *target) {
    return target->weights ? target->weights->tensors : 1;
}

// A tensor's position is the index of its target.
static struct qt_tensor_plan *list_tensors(struct qt_planner *planner,
                                           const struct qt_targets *targets, size_t *count) {
    *count = 0;
    for (int i = 0; i < targets->all_count; i++)
        *count += tensors_of(&targets->at[i]);
    struct qt_tensor_plan *tensors = qt_need(calloc(*count + 1, sizeof *tensors)), *next = tensors;
    for (int i = 0; i < targets->all_count; i++) {
        const struct qt_target *target = &targets->at[i];
        const int64_t all = target->weights ? target->weights->matrices : 1,
                      of = tensors_of(target);
        for (int64_t t = 0; t < of; t++) {
            const int64_t slices = all / of + (t < all % of);
            *next++ = (struct qt_tensor_plan){
                planner, QT_LIKELIEST_THREADS, slices, i,
                .plan = qt_need(
                    (void *)qt_first_plan(planner, &target->shape, slices, QT_LIKELIEST_THREADS))};
        }
    }
    return tensors;
}

static void share_budget(const struct qt_planner *planner, struct qt_tensor_plan *tensors,
                         size_t count) {
    struct qt_pack_store empty;
    qt_pack_store_init(&empty, &qt_planner_races(planner)->settings);
    struct qt_tensor_plan **order = qt_need(calloc(count + 1, sizeof(struct qt_tensor_plan *)));
    for (size_t i = 0; i < count; i++)
        order[i] = &tensors[i];
    qt_share_room(order, count, qt_pack_store_room(&empty));
    free((void *)order);
}

static struct qt_planned *planned_for(struct qt_plans *plans, const struct qt_target *target,
                                      const struct qt_plan *plan) {
    for (int i = plans->count; i-- && plans->at[i].target == target;)
        if (plans->at[i].plan == plan)
            return &plans->at[i];
    plans->at[plans->count] = (struct qt_planned){target, .plan = plan};
    return &plans->at[plans->count++];
}

struct qt_plans qt_plan_targets(struct qt_planner *planner, const struct qt_targets *targets) {
    size_t count;
    struct qt_tensor_plan *tensors = list_tensors(planner, targets, &count);
    struct qt_plans plans = {.at = qt_need(calloc(count + 1, sizeof *plans.at))};
    for (size_t i = 0; i < count && tensors[i].position < (size_t)targets->count; i++)
        plans.wanted_bytes += (int64_t)qt_pack_bytes(&tensors[i]);
    if (targets->model.file_count)
        share_budget(planner, tensors, count);
    for (size_t i = 0; i < count && tensors[i].position < (size_t)targets->count; i++) {
        const struct qt_tensor_plan *tensor = &tensors[i];
        struct qt_planned *planned =
            planned_for(&plans, &targets->at[tensor->position], tensor->plan);
        const int64_t bytes = tensor->over_budget ? 0 : (int64_t)qt_pack_bytes(tensor);
        planned->slices += tensor->slices;
        planned->packed_slices += bytes ? tensor->slices : 0;
        planned->pack_bytes += bytes;
        plans.pack_bytes += bytes;
    }
    free(tensors);
    return plans;
}
