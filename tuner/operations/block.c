// The blocks of a model that can be fused. ggml is not timed on them: their rival is the variant
// that runs qtune's own products apart.
#include "variants/block/block.h"
#include "tuner/operations/adapter.h"

// The products are targets of their own. A block stands only for the time that fusing may save.
static const double AT_STAKE = 0.05;

static void add_gated(const struct qt_model_group *gates, qt_add_target_fn *add, void *context) {
    const double share = gates->experts ? (double)gates->experts_used / (double)gates->experts : 1;
    const double runs = (double)(gates->uses[QT_AS_GATE] * QT_MAX(gates->experts_used, 1));
    const struct qt_shape shape =
        qt_gated_shape(gates->format, gates->m, gates->k, gates->experts > 0);
    if (!qt_block_operation.flaw(&shape, &(struct qt_label){""}))
        add((struct qt_target){shape, .runs_per_token = AT_STAKE * runs, .token_share = share,
                               .together = (int)gates->experts_used},
            context);
}

static void add_qkv(const struct qt_model *model, const struct qt_model_group *queries,
                    qt_add_target_fn *add, void *context) {
    const struct qt_model_group *keys = model->groups, *end = keys + model->group_count;
    while (keys < end &&
           !(keys->uses[QT_AS_KEY] && keys->format == queries->format && keys->k == queries->k))
        keys++;
    if (keys < end)
        add((struct qt_target){qt_qkv_shape(queries->format, queries->m, keys->m, queries->k),
                               .runs_per_token = AT_STAKE * (double)queries->uses[QT_AS_QUERY],
                               .token_share = 1},
            context);
}

static void list_targets(const struct qt_options *options, const struct qt_model *model,
                         qt_add_target_fn *add, void *context) {
    for (int i = 0; model && i < model->group_count; i++) {
        if (model->groups[i].uses[QT_AS_GATE])
            add_gated(&model->groups[i], add, context);
        if (model->groups[i].uses[QT_AS_QUERY])
            add_qkv(model, &model->groups[i], add, context);
    }
    // Those of SmolLM2 1.7B, with the grouped heads of most models.
    const bool named = options->given & QT_FLAG_FORMAT;
    for (int format = 0; !model && format < QT_FORMAT_COUNT; format++) {
        const struct qt_shape shapes[] = {qt_gated_shape(format, 8192, 2048, 0),
                                          qt_qkv_shape(format, 2048, 512, 2048)};
        for (size_t i = 0; i < QT_COUNT(shapes) && (named || format == QT_Q4_K); i++)
            add((struct qt_target){shapes[i], .runs_per_token = AT_STAKE, .token_share = 1,
                                   .stage = qt_stage_of_extras(options, model)},
                context);
    }
}

static bool peer_has(const struct qt_peer *peer, int format) {
    (void)peer, (void)format;
    return false;
}

const struct qt_tuning_adapter qt_block_tuning = {
    .operation = &qt_block_operation, .list_targets = list_targets, .peer_has = peer_has};
