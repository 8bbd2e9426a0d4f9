#include "tuner/targets/targets.h"

#include "tuner/cli/options.h"
#include "tuner/cli/output.h"

#include <stdlib.h>

struct listing {
    const struct qt_options *options;
    int last_stage;
    struct qt_targets *targets;
};

static bool comes_before(const struct listing *listing, const struct qt_target *a,
                         const struct qt_target *b) {
    return listing->options->model_count ? qt_work_per_token(a) > qt_work_per_token(b)
                                         : a->stage < b->stage;
}

static void add(struct qt_target target, void *context) {
    const struct listing *listing = context;
    struct qt_targets *targets = listing->targets;
    const bool selected =
        qt_is_selected(listing->options, target.shape.operation, target.shape.format);
    if (target.stage > listing->last_stage || !(selected || target.weights))
        return;
    targets->at = qt_need(reallocarray(targets->at, targets->all_count + 1, sizeof target));
    int place = targets->all_count++;
    for (; selected && place &&
           (place > targets->count || comes_before(listing, &target, &targets->at[place - 1]));
         place--)
        targets->at[place] = targets->at[place - 1];
    targets->at[place] = target;
    targets->count += selected;
}

int qt_targets_read(const struct qt_options *options, int last_stage, struct qt_targets *targets) {
    *targets = (struct qt_targets){0};
    if (options->model_count && options->shape_count)
        return qt_usage_error("--model and --shape do not go together");
    struct qt_model_error error;
    if (options->model_count &&
        !qt_model_read(&targets->model, options->models, options->model_count, &error))
        return qt_error("%s", error.text);
    QT_EACH_OPERATION (operation)
        qt_tuning_adapter_of(operation)->list_targets(
            options, options->model_count ? &targets->model : NULL, add,
            &(struct listing){options, last_stage, targets});
    if (targets->count || options->model_count)
        return QT_EXIT_DONE;
    return qt_usage_error("no format fits %s",
                          options->shape_count ? "--shape" : "--operation and --format");
}

void qt_targets_free(struct qt_targets *targets) {
    qt_model_free(&targets->model);
    free(targets->at);
}

const char *qt_targets_why_none(const struct qt_targets *targets) {
    return targets->model.group_count ? "it has nothing that --format and --operation select"
                                      : qt_model_why_empty(&targets->model);
}
