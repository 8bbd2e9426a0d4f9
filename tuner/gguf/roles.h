// What llama.cpp does with a tensor. A GGUF file does not say, so its name decides.
#pragma once

#include "tuner/gguf/shards.h"

enum qt_gguf_role { QT_GGUF_NOT_MULTIPLIED, QT_GGUF_DENSE, QT_GGUF_EXPERTS };

// Whether the token embeddings are also the output matrix.
bool qt_gguf_ties_embeddings(const struct qt_gguf_shards *shards);

// Whether the model is made to embed or rank texts, and not to continue them.
bool qt_gguf_only_embeds(const struct qt_gguf_header *header);

enum qt_gguf_role qt_gguf_role_of(const struct qt_gguf_tensor *tensor, bool tied);

bool qt_gguf_is_used_as(const char *name, enum qt_weight_use use);
