// Ollama's store of models.
#pragma once

#include "dispatch/support/error.h"

#include <limits.h>

// Whether this is no file, and is spelled as Ollama names a model: "llama3.2:3b", "user/model".
bool qt_may_name_ollama_model(const char *name);

// The model's GGUF file, in the first store that has it: OLLAMA_MODELS, the user's, the service's.
bool qt_ollama_model(const char *name, char path[PATH_MAX], struct qt_error *error);
