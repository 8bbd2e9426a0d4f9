// How a model's weights will be held, worked out from its files before they have been loaded.
#pragma once

#include "dispatch/packs/model_index.h"
#include "dispatch/packs/search.h"

struct qt_forecast_weight {
    struct qt_tensor_plan tensor;
    char name[64];
    bool repacked; // for the hook's use
};

struct qt_forecast {
    struct qt_forecast_weight *weights;
    size_t count;
};

// Gives the indexed weights their first plans, and marks those that a pack file holds. It lists
// none without memory. `search` gets the outcome of looking for that file, and the caller frees
// `weights`.
struct qt_forecast qt_forecast_weights(struct qt_planner *planner,
                                       const struct qt_model_index *index,
                                       struct qt_pack_search *search);
