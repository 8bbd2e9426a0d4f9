// All the files of one model, found from any of them.
#pragma once

#include "tuner/gguf/header.h"

struct qt_gguf_shards {
    struct qt_gguf_header *headers; // in order; only the first holds the model's keys
    size_t count;
};

// `path` may be the name of a model in Ollama's store. Free the shards whether or not this
// succeeds.
bool qt_gguf_read_shards(struct qt_gguf_shards *shards, const char *path,
                         struct qt_model_error *error);
void qt_gguf_free_shards(struct qt_gguf_shards *shards);
