// Allocates the weights that llama.cpp is about to read into memory, so that they can be given
// back.
//
// A file can stand in for memory only if both lie equally far into a page. So each large quantized
// tensor gets an address that agrees with its offset in the model's file, and is offered as a loan.
#pragma once

#include "dispatch/ggml/host/host.h"

// Does what ggml_backend_alloc_ctx_tensors_from_buft does. NULL if it has done nothing, as for
// tensors that are not those of an open GGUF file.
struct ggml_backend_buffer *qt_place_weights(struct qt_host *host, struct ggml_context *context,
                                             struct ggml_backend_buffer_type *type);
