// The shapes of a model's recurrent layers, from its tensors.
#pragma once

#include "tuner/gguf/shards.h"

// Adds those that the model lacks, as long as it has room for them.
void qt_gguf_add_recurrence(struct qt_model *model, const struct qt_gguf_shards *shards);
