// Finds a build of ggml on disk.
#pragma once

#include "dispatch/support/error.h"

#include <limits.h>

// Where a build of ggml lies.
struct qt_ggml_place {
    char library[PATH_MAX]; // libggml-base, or the single libggml of the older API
    char program[PATH_MAX]; // the llama.cpp program that led to it, or ""
};

// `folder` holds the libraries, or is an installation prefix or a build tree. NULL looks for what
// the llama.cpp on PATH links, or else whisper.cpp or Ollama. Nothing is loaded.
bool qt_ggml_locate(const char *folder, struct qt_ggml_place *place, struct qt_error *error);

// The folder of the ggml that the Ollama on PATH loads.
bool qt_ollama_ggml_folder(char folder[PATH_MAX]);
