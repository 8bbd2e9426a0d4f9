#include "tuner/gguf/recurrence.h"

#include <fnmatch.h>

static bool is_named(const struct qt_gguf_tensor *tensor, const char *pattern) {
    return fnmatch(pattern, tensor->name, FNM_EXTMATCH) == 0;
}

static int64_t sane(uint64_t count) {
    return count <= INT32_MAX ? (int64_t)count : 0;
}

static void add_convolution(struct qt_model *model, struct qt_model_convolution shape) {
    struct qt_model_convolution *at = model->convolutions, *end = at + model->convolution_count;
    while (at < end && (at->channels != shape.channels || at->taps != shape.taps))
        at++;
    if (at < end)
        at->runs += shape.runs;
    else if (model->convolution_count < QT_MAX_RECURRENT_SHAPES)
        model->convolutions[model->convolution_count++] = shape;
}

static void add_delta_net(struct qt_model *model, struct qt_model_delta_net shape) {
    struct qt_model_delta_net *at = model->delta_nets, *end = at + model->delta_net_count;
    while (at < end && (at->size != shape.size || at->heads != shape.heads ||
                        at->has_channel_gates != shape.has_channel_gates))
        at++;
    if (at < end)
        at->layers += shape.layers;
    else if (model->delta_net_count < QT_MAX_RECURRENT_SHAPES)
        model->delta_nets[model->delta_net_count++] = shape;
}

// Mamba's layers have most of these tensors too, but no beta. All of a model's layers are alike.
void qt_gguf_add_recurrence(struct qt_model *model, const struct qt_gguf_shards *shards) {
    struct qt_model_delta_net delta_net = {0};
    int64_t gates = 0;
    for (size_t s = 0; s < shards->count; s++)
        for (size_t i = 0; i < shards->headers[s].tensor_count; i++) {
            const struct qt_gguf_tensor *t = &shards->headers[s].tensors[i];
            if (!is_named(t, "blk.*.s[sh]*"))
                continue;
            const int64_t rows = sane(sane(t->m) * sane(t->matrices));
            if (is_named(t, "*.@(ssm_conv1d?(_[qkv])|shortconv.conv).weight"))
                add_convolution(model, (struct qt_model_convolution){rows, sane(t->k), .runs = 1});
            else if (is_named(t, "*.ssm_@(beta|ba).weight"))
                delta_net.layers++;
            else if (is_named(t, "*.ssm_norm.weight"))
                delta_net.size = sane(t->k);
            else if (is_named(t, "*.ssm_a"))
                delta_net.heads = sane(rows * sane(t->k));
            else if (is_named(t, "*.ssm_dt.bias"))
                gates = sane(t->k);
        }
    delta_net.has_channel_gates = gates > delta_net.heads;
    if (delta_net.layers)
        add_delta_net(model, delta_net);
}
