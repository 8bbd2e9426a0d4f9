// Each tensor's type and size, checked against the room that it has in its file.
#pragma once

#include "tuner/gguf/shards.h"

// Also sorts each file's tensors by offset. Fails where they overlap or a file is cut off.
bool qt_gguf_settle_sizes(struct qt_gguf_shards *shards, struct qt_model_error *error);
