// A model as the tuner sees it: its weights grouped by shape, and what is left to llama.cpp.
// Only the headers of its GGUF files are read.
#pragma once

#include "kernels/format.h"

// One line for the user, with no newline: the file, the cause and what to do. Paths and tensor
// names are in it as they are, so print it with qt_error.
struct qt_model_error {
    char text[8192];
};

// Parts that weights play in a block that can be fused.
enum qt_weight_use { QT_AS_GATE, QT_AS_QUERY, QT_AS_KEY, QT_USE_COUNT };

// The weights of one format and shape that llama.cpp multiplies: m rows by k.
struct qt_model_group {
    enum qt_format_id format;
    int64_t m, k;
    // 0 for dense weights. If several models have experts of this shape, this is the largest
    // number.
    int64_t experts;
    int64_t experts_used; // per token: 1 to `experts`, or 0 for dense weights
    int64_t tensors;
    int64_t uses[QT_USE_COUNT]; // how many of its tensors play each part
    int64_t matrices; // m by k matrices in all: a tensor of experts or heads holds several
    uint64_t bytes;
    const char *name; // of its first tensor, as the file spells it
    // Where that tensor lies.
    const char *path;
    uint64_t offset;
    int64_t rows;
};

enum qt_left_reason {
    QT_LEFT_FLOAT,          // integers, and floats that are small or are not multiplied
    QT_LEFT_UNKNOWN_TYPE,   // a type for which qtune has no kernels
    QT_LEFT_NOT_MULTIPLIED, // vectors, and tables that are only looked up, as untied embeddings
    QT_LEFT_TOO_DEEP,       // rows longer than QT_MAX_DEPTH
};

// The tensors of one type that are left to llama.cpp for one reason.
struct qt_model_left {
    enum qt_left_reason reason;
    uint32_t type_id;
    char type_name[24]; // "F16", "Q6_K", or "type 139"
    int64_t tensors;
    uint64_t bytes; // for an unknown type, the room that it takes in the file
};

// The layers of one shape of attention.
struct qt_model_attention {
    int64_t k_size, v_size, heads, kv_heads;
    int64_t layers;
    int64_t context; // that the model was trained for; 0 if not stated
    int64_t window;  // the most cells that a token sees; 0: all
};

struct qt_model_delta_net {
    int64_t size, heads;
    bool has_channel_gates;
    int64_t layers;
};

struct qt_model_convolution {
    int64_t channels, taps;
    int64_t runs; // for each token
};

enum { QT_MAX_ATTENTION_SHAPES = 64, QT_MAX_RECURRENT_SHAPES = 16 };

struct qt_model_file {
    char *path;
    int version;
    char architecture[64]; // of the model that it is part of; may be empty
    int shard, shards;     // from 1; 1 of 1 for a whole model
    int64_t tensors;
    uint64_t bytes;
};

struct qt_model {
    struct qt_model_group *groups; // largest first; empty if there is nothing to tune
    int group_count;
    struct qt_model_left *left; // by reason, then type
    int left_count;
    struct qt_model_attention attention[QT_MAX_ATTENTION_SHAPES];
    int attention_count;
    struct qt_model_delta_net delta_nets[QT_MAX_RECURRENT_SHAPES];
    struct qt_model_convolution convolutions[QT_MAX_RECURRENT_SHAPES];
    int delta_net_count, convolution_count;
    struct qt_model_file *files;
    int file_count;
    bool only_embeds; // it embeds or ranks texts, and generates nothing
};

// Reads the models at `paths`, each with all its shards, and merges them. A model that is named
// twice counts once. A path may also be the name of a model in Ollama's store. On failure `model`
// is left empty.
bool qt_model_read(struct qt_model *model, const char *const *paths, int path_count,
                   struct qt_model_error *error);
void qt_model_free(struct qt_model *model);

// Fills `out` with `rows` rows of the group's first tensor, qt_row_bytes(format, k) each. If the
// tensor has fewer rows, they are repeated.
bool qt_model_read_rows(const struct qt_model_group *group, int64_t rows, void *out,
                        struct qt_model_error *error);

// Why a model without groups has nothing to tune, as "it holds no tensors, only a vocabulary".
const char *qt_model_why_empty(const struct qt_model *model);

// "float", "unknown-type", "not-multiplied" or "too-deep".
const char *qt_left_reason_name(enum qt_left_reason reason);
