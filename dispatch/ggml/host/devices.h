// The devices that a program has put to use. With `--device none`, a GPU is present and unused.
#pragma once

#include "dispatch/ggml/host/caller.h"

// llama.cpp asks each of a model's devices for its buffer type before it places any weight.
void qt_note_device(struct ggml_backend_device *device);

// Whether a device in use would take this node from the CPU, with a copy of its weight.
bool qt_would_be_offloaded(const struct qt_caller *caller, const struct ggml_tensor *op);
