// The header of one GGUF file: the few keys that qtune needs, and the list of tensors.
#pragma once

#include <sys/types.h>

#include "tuner/gguf/limits.h"
#include "tuner/gguf/model.h"
#include "tuner/gguf/types.h"

struct qt_gguf_tensor {
    char name[QT_GGUF_MAX_NAME_LENGTH + 1];
    uint64_t k, m, matrices;
    uint32_t type_id;
    uint64_t offset; // in the file
    // Set by qt_gguf_settle_sizes.
    struct qt_gguf_type type;
    uint64_t bytes;
};

// The value of a key that may be a number or, with one for each layer, an array.
struct qt_gguf_numbers {
    uint64_t most;
    uint64_t positive; // how many are above 0
};

// All 0 where not stated.
struct qt_gguf_attention_keys {
    struct qt_gguf_numbers layers, period, context, embedding, heads, kv_heads, k_size, v_size;
    struct qt_gguf_numbers window, window_k_size, window_v_size;
};

struct qt_gguf_header {
    char *path;
    uint64_t file_bytes;
    dev_t device;
    ino_t inode;
    uint32_t version;
    char architecture[64];
    uint64_t alignment;
    uint64_t experts_used;                 // 0 if not stated
    uint64_t shard, shards, model_tensors; // the shard counts from 0; all 0 if not stated
    struct qt_gguf_attention_keys attention;
    struct qt_gguf_numbers pooling; // 0 unless it makes one vector of a text
    struct qt_gguf_tensor *tensors;
    size_t tensor_count;
};

// Accepts up to `max_tensors` tensors. Free the header whether or not this succeeds.
bool qt_gguf_read_header(struct qt_gguf_header *header, const char *path, size_t max_tensors,
                         struct qt_model_error *error);
void qt_gguf_free_header(struct qt_gguf_header *header);

static inline uint64_t qt_gguf_align(const struct qt_gguf_header *header, uint64_t offset) {
    return QT_DIV_UP(offset, header->alignment) * header->alignment;
}
