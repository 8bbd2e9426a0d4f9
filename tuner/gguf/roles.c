#include "tuner/gguf/roles.h"

#include <fnmatch.h>
#include <string.h>

// Architectures that produce embeddings and no logits.
static const char *const encoders[] = {"*bert*", "*-embed", "*-embedding*", "t5encoder", "clip"};

// Tables whose rows are looked up, and tensors that llama.cpp loads and never uses.
static const char *const tables[] = {
    "*token_embd.weight",
    "*position_embd.weight",
    "*pos_embd.weight",
    "token_types.weight",
    "*value_embd.weight",
    "*embed_tokens.weight",
    "*code_embd.weight",
    "*attn_rel_b.weight",
    "*_ape.weight",
    "markov_w1.weight",
    "*.ffn_exp_embd.weight",
    "mask_embd.weight",
    "selector_predecessor.weight",
    "selector_successor.weight",
    "*.ffn_gate_tid2eid.weight",
    "masked_embd_*",
};

// Float matrices that are added, or scale each element.
static const char *const elementwise[] = {"*.bias", "*norm*", "*.ssm_a"};

static bool matches_any(const char *const *patterns, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

bool qt_gguf_ties_embeddings(const struct qt_gguf_shards *shards) {
    for (size_t s = 0; s < shards->count; s++)
        for (size_t t = 0; t < shards->headers[s].tensor_count; t++)
            if (strcmp(shards->headers[s].tensors[t].name, "output.weight") == 0)
                return false;
    return !matches_any(encoders, QT_COUNT(encoders), shards->headers[0].architecture);
}

bool qt_gguf_only_embeds(const struct qt_gguf_header *header) {
    return header->pooling.most ||
           (strcmp(header->architecture, "clip") != 0 &&
            matches_any(encoders, QT_COUNT(encoders), header->architecture));
}

enum qt_gguf_role qt_gguf_role_of(const struct qt_gguf_tensor *tensor, bool tied) {
    if (tensor->m < 2 || tensor->bytes == 0)
        return QT_GGUF_NOT_MULTIPLIED;
    if (tied && strcmp(tensor->name, "token_embd.weight") == 0)
        return QT_GGUF_DENSE;
    if (matches_any(tables, QT_COUNT(tables), tensor->name))
        return QT_GGUF_NOT_MULTIPLIED;
    if (tensor->type.block == 1 && matches_any(elementwise, QT_COUNT(elementwise), tensor->name))
        return QT_GGUF_NOT_MULTIPLIED;
    return strstr(tensor->name, "exps.weight") ? QT_GGUF_EXPERTS : QT_GGUF_DENSE;
}

bool qt_gguf_is_used_as(const char *name, enum qt_weight_use use) {
    static const char *const patterns[QT_USE_COUNT] = {[QT_AS_GATE] =
                                                           "*.ffn_gate?(_exps|_shexp).weight",
                                                       [QT_AS_QUERY] = "*.attn_q.weight",
                                                       [QT_AS_KEY] = "*.attn_k.weight"};
    return fnmatch(patterns[use], name, FNM_EXTMATCH) == 0;
}
