#include "tuner/gguf/attention.h"

static int64_t sane(uint64_t count) {
    return count <= INT32_MAX ? (int64_t)count : 0;
}

static void add(struct qt_model *model, struct qt_model_attention shape) {
    if (!shape.k_size || !shape.v_size || !shape.kv_heads)
        return;
    for (struct qt_model_attention *at = model->attention;
         at < model->attention + model->attention_count; at++)
        if (at->k_size == shape.k_size && at->v_size == shape.v_size && at->heads == shape.heads &&
            at->kv_heads == shape.kv_heads && at->window == shape.window) {
            at->layers += shape.layers;
            return;
        }
    if (model->attention_count < QT_MAX_ATTENTION_SHAPES)
        model->attention[model->attention_count++] = shape;
}

// The defaults are llama.cpp's: as many KV heads as heads, which share the embedding between them.
void qt_gguf_add_attention(struct qt_model *model, const struct qt_gguf_attention_keys *keys) {
    const int64_t heads = sane(keys->heads.most);
    if (!heads)
        return;
    const int64_t usual_size = sane(keys->embedding.most) / heads;
    // A hybrid lists 0 KV heads for its recurrent layers, or gives the period of the others.
    const int64_t layers = keys->kv_heads.positive > 1
                               ? sane(keys->kv_heads.positive)
                               : sane(keys->layers.most) / QT_MAX(sane(keys->period.most), 1);
    struct qt_model_attention shape = {.k_size = sane(keys->k_size.most) ?: usual_size,
                                       .v_size = sane(keys->v_size.most) ?: usual_size,
                                       .heads = heads,
                                       .kv_heads = sane(keys->kv_heads.most) ?: heads,
                                       .layers = QT_MAX(layers, 1),
                                       .context = sane(keys->context.most)};
    // Layers with a sliding window matter only where their heads have another size. The header does
    // not always say which they are, so half are taken to be.
    if (keys->window_k_size.most && sane(keys->window_k_size.most) != shape.k_size) {
        shape.layers = QT_MAX(shape.layers / 2, 1);
        struct qt_model_attention windowed = shape;
        windowed.k_size = sane(keys->window_k_size.most);
        windowed.v_size = sane(keys->window_v_size.most) ?: windowed.k_size;
        windowed.window = sane(keys->window.most);
        add(model, windowed);
    }
    add(model, shape);
}
