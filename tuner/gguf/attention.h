// The shapes of a model's attention, from the keys of its header.
#pragma once

#include "tuner/gguf/header.h"

// Adds those that the model lacks. A header without such keys, or with absurd ones, adds none.
void qt_gguf_add_attention(struct qt_model *model, const struct qt_gguf_attention_keys *keys);
