#include "dispatch/ggml/graph/repacking.h"

#include "dispatch/ggml/graph/blas.h"
#include "dispatch/ggml/graph/weights.h"
#include "dispatch/ggml/host/devices.h"
#include "dispatch/ggml/host/names.h"
#include "dispatch/ggml/process/process.h"
#include "dispatch/packs/forecast.h"

#include <stdlib.h>
#include <string.h>

// The model that a thread is loading. llama.cpp asks its questions and makes its buffers on one.
struct load {
    struct qt_forecast forecast;
    struct qt_open_file model; // its inode is 0 if the program has none open
    struct qt_room left;
    int64_t charges;
    uint64_t number;
    bool asks; // its questions are not over
};

static _Thread_local struct load load;
static atomic_bool wanted_room;

static void end_questions(void) {
    free(load.forecast.weights);
    load.forecast = (struct qt_forecast){0};
    load.asks = false;
}

// Shares what is left among the weights from `first` on.
static void share_from(size_t first) {
    const size_t count = load.forecast.count - first;
    struct qt_tensor_plan **tensors = calloc(count + 1, sizeof(struct qt_tensor_plan *));
    for (size_t i = 0; tensors && i < count; i++)
        tensors[i] = &load.forecast.weights[first + i].tensor;
    const int64_t charges = tensors ? qt_share_room(tensors, count, load.left) : 0;
    for (size_t i = 0; tensors && i < count; i++)
        load.left.resident -= qt_resident_bytes(tensors[i]);
    free((void *)tensors);
    load.charges += charges;
    load.left.charges -= charges;
    load.left.copies -= charges;
}

static void begin_load(struct qt_planner *planner) {
    static _Atomic uint64_t loads;
    end_questions();
    struct qt_model_index index = {0};
    load = (struct load){.model = qt_index_add_open_files(&index),
                         .left = qt_pack_store_room(qt_process_packs()),
                         .number = ++loads,
                         .asks = true};
    load.forecast = qt_forecast_weights(planner, &index, &(struct qt_pack_search){0});
    qt_index_free(&index);
    share_from(0);
}

// A weight that the files did not announce gets what the others have left. NULL without memory.
static struct qt_forecast_weight *forecast_for(struct qt_planner *planner, const char *name,
                                               const struct qt_node *node,
                                               const struct qt_plan *plan) {
    if (!load.asks || (load.model.inode && !qt_is_still_open(&load.model)))
        begin_load(planner);
    struct qt_forecast *forecast = &load.forecast;
    for (size_t i = 0; i < forecast->count; i++) {
        struct qt_forecast_weight *weight = &forecast->weights[i];
        if (!strcmp(weight->name, name) && weight->tensor.slices == node->slices &&
            !qt_compare_shapes(&weight->tensor.plan->shape, &node->shape))
            return weight;
    }
    struct qt_forecast_weight *all =
        reallocarray(forecast->weights, forecast->count + 1, sizeof *all);
    if (!all)
        return NULL;
    forecast->weights = all;
    struct qt_forecast_weight *added = &all[forecast->count++];
    *added = (struct qt_forecast_weight){
        .tensor = {planner, QT_LIKELIEST_THREADS, node->slices, .plan = plan}};
    memcpy(added->name, name, sizeof added->name - 1);
    share_from(forecast->count - 1);
    return added;
}

// A repacked weight is a private copy, where the file's blocks could have stayed on disk.
static bool is_better_repacked(struct qt_forecast_weight *weight) {
    const struct qt_tensor_plan *tensor = &weight->tensor;
    const int64_t bytes = (int64_t)qt_original_bytes(tensor);
    if (!weight->repacked && !qt_gets_pack(tensor) && qt_prefers_repacking(tensor) &&
        bytes <= load.left.copies) {
        weight->repacked = true;
        load.left.copies -= bytes;
        wanted_room = true;
    }
    return weight->repacked;
}

// A weight that has its data is past the question. One without may never get any, as with --fit,
// so nothing is packed here. A repacked weight is never offloaded, so keeping one plain would
// change what a GPU computes.
bool qt_refuses_repacking(const struct qt_caller *caller, struct ggml_backend_device *device,
                          const struct ggml_tensor *op) {
    struct qt_host *host = caller->host;
    const struct qt_node_adapter *adapter = qt_adapter_for(host, op);
    if (!adapter || !qt_has_weights(adapter->operation))
        return false;
    const struct ggml_tensor *weight = op->src[0];
    struct qt_node node;
    if (weight->data || !weight->buffer || host->ggml.backend_buffer_is_host(weight->buffer) ||
        !qt_is_named(host->ggml.backend_dev_name(device), "CPU") ||
        !qt_describe(host, adapter, op, &node) || qt_would_be_offloaded(caller, op))
        return false;
    const struct qt_plan *plan = qt_plan_for(host, device, &node);
    if (!plan || plan->hold == QT_HOLD_HOST)
        return false;
    struct qt_forecast_weight *forecast = forecast_for(host->planner, weight->name, &node, plan);
    if (!forecast || is_better_repacked(forecast))
        return false;
    qt_note_repackable(host, &node);
    return true;
}

void qt_note_weight_buffer(const struct qt_host *host, struct ggml_backend_buffer *buffer) {
    end_questions();
    if (load.model.inode && !qt_is_still_open(&load.model))
        load.charges = 0; // this buffer is of a later load, which had no questions
    if (load.charges && host->ggml.backend_buffer_get_size(buffer))
        qt_pack_store_promise(qt_process_packs(), load.number, buffer, load.charges);
    if (!load.model.inode)
        load.charges = 0;
}

bool qt_repacked_for_want_of_room(void) {
    return wanted_room;
}
