// While a model loads, llama.cpp asks the CPU device whether a product would work with its weight
// in each kind of buffer. Saying no to ggml's repacking buffers keeps the file's own blocks.
//
// The answer cannot be taken back, so it comes from a forecast for the whole model. That costs
// nothing until the model gets memory, which under --fit it never does.
#pragma once

#include "dispatch/ggml/host/caller.h"

// Whether to say no where ggml has said yes.
bool qt_refuses_repacking(const struct qt_caller *caller, struct ggml_backend_device *device,
                          const struct ggml_tensor *op);

// A buffer has been marked as weights, so this thread's questions are over. If it has memory, the
// packs of the forecast are promised to it.
void qt_note_weight_buffer(const struct qt_host *host, struct ggml_backend_buffer *buffer);

// Whether ggml has been let repack a weight that would have been packed with more room.
bool qt_repacked_for_want_of_room(void);
