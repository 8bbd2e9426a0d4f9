#include "tuner/targets/plans.h"

#include "dispatch/packs/forecast.h"
#include "dispatch/packs/store.h"
#include "tuner/cli/output.h"

#include <stdlib.h>
#include <string.h>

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

// The hook asks about one model at a time.
static void use_pack_file(struct qt_plans *plans, struct qt_planner *planner,
                          const struct qt_model *model, struct qt_tensor_plan *tensors,
                          size_t count) {
    struct qt_model_index index = {0};
    for (int i = 0; model->file_count == model->files[0].shards && i < model->file_count; i++)
        qt_index_add(&index, model->files[i].path);
    struct qt_pack_search search;
    const struct qt_forecast forecast = qt_forecast_weights(planner, &index, &search);
    memcpy(plans->pack_file, search.path, sizeof search.path);
    plans->complaint = search.complaint;
    for (size_t w = 0; w < forecast.count; w++) {
        const struct qt_tensor_plan *found = &forecast.weights[w].tensor;
        for (struct qt_tensor_plan *at = tensors; found->shared && at < tensors + count; at++)
            if (!at->shared && !qt_compare_shapes(&at->plan->shape, &found->plan->shape)) {
                at->plan = found->plan;
                at->shared = true;
                plans->shared_bytes += (int64_t)qt_pack_bytes(at);
                break;
            }
    }
    free(forecast.weights);
    qt_index_free(&index);
}

static void count_resident(struct qt_plans *plans, const struct qt_model *model,
                           const struct qt_tensor_plan *tensors, size_t count) {
    for (int i = 0; i < model->group_count; i++)
        plans->stock_bytes += (int64_t)model->groups[i].bytes;
    for (int i = 0; i < model->left_count; i++)
        plans->stock_bytes += (int64_t)model->left[i].bytes;
    plans->resident_bytes = plans->stock_bytes;
    for (const struct qt_tensor_plan *at = tensors; at < tensors + count; at++)
        if (qt_gets_pack(at))
            plans->resident_bytes += qt_resident_bytes(at) - (int64_t)qt_original_bytes(at);
}

static void share_budget(const struct qt_planner *planner, struct qt_tensor_plan *tensors,
                         size_t count) {
    struct qt_pack_store empty;
    qt_pack_store_init(&empty, &qt_planner_races(planner)->settings);
    struct qt_tensor_plan **order = qt_need(calloc(count + 1, sizeof(struct qt_tensor_plan *)));
    size_t weights = 0;
    for (size_t i = 0; i < count; i++)
        if (qt_has_weights(tensors[i].plan->shape.operation))
            order[weights++] = &tensors[i];
    qt_share_room(order, weights, qt_pack_store_room(&empty));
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
    if (targets->model.file_count) {
        use_pack_file(&plans, planner, &targets->model, tensors, count);
        share_budget(planner, tensors, count);
        count_resident(&plans, &targets->model, tensors, count);
    }
    for (size_t i = 0; i < count && tensors[i].position < (size_t)targets->count; i++) {
        const struct qt_tensor_plan *tensor = &tensors[i];
        struct qt_planned *planned =
            planned_for(&plans, &targets->at[tensor->position], tensor->plan);
        const int64_t bytes = tensor->over_budget ? 0 : (int64_t)qt_pack_bytes(tensor);
        planned->slices += tensor->slices;
        planned->packed_slices += bytes ? tensor->slices : 0;
        planned->pack_bytes += bytes;
        planned->prefers_repacking |= !bytes && qt_prefers_repacking(tensor);
        plans.pack_bytes += bytes;
    }
    free(tensors);
    return plans;
}
