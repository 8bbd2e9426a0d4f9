#include "dispatch/packs/forecast.h"

#include <stdlib.h>
#include <string.h>

struct qt_forecast qt_forecast_weights(struct qt_planner *planner,
                                       const struct qt_model_index *index,
                                       struct qt_pack_search *search) {
    struct qt_forecast forecast = {.weights = calloc(index->count + 1, sizeof *forecast.weights)};
    *search = (struct qt_pack_search){.wanted = calloc(index->count + 1, sizeof *search->wanted)};
    for (size_t i = 0; forecast.weights && search->wanted && i < index->count; i++) {
        const struct qt_indexed_tensor *stored = &index->tensors[i];
        struct qt_forecast_weight *weight = &forecast.weights[forecast.count];
        struct qt_tensor_plan *tensor = &weight->tensor;
        struct qt_shape shape;
        *tensor = (struct qt_tensor_plan){planner, QT_LIKELIEST_THREADS,
                                          .position = (uintptr_t)stored->offset};
        if (!qt_indexed_weight(index, stored, &shape, &tensor->slices) ||
            !(tensor->plan = qt_first_plan(planner, &shape, tensor->slices, tensor->threads)))
            continue;
        memcpy(weight->name, stored->name, sizeof weight->name);
        forecast.count++;
        if (qt_would_pack(planner, &shape))
            search->wanted[search->count++] =
                (struct qt_wanted_pack){tensor, weight->name,
                                        .sample = qt_sample_digest_in(stored->file, stored->offset,
                                                                      qt_original_bytes(tensor))};
    }
    qt_find_pack_file(&qt_planner_races(planner)->settings, search);
    free(search->wanted);
    search->wanted = NULL;
    return forecast;
}
