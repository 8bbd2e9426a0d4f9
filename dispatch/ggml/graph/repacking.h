// While a model loads, llama.cpp asks the CPU device whether a product would work with its weight
// in each kind of buffer. Saying no to ggml's repacking buffers keeps the file's own blocks.
#pragma once

#include "dispatch/ggml/host/caller.h"

// Whether to say no where ggml has said yes.
bool qt_refuses_repacking(const struct qt_caller *caller, struct ggml_backend_device *device,
                          const struct ggml_tensor *op);
