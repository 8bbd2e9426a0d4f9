// A user's libggml, loaded at run time with no ggml header. It is never unloaded, and the
// libraries of two builds share their names: load at most one in a process.
#pragma once

#include "db/error.h"
#include "kernels/format.h"

#include <limits.h>

// Where a build of ggml lies.
struct qt_ggml_place {
    char library[PATH_MAX]; // libggml-base, or the single libggml of the older API
    char program[PATH_MAX]; // the llama.cpp program that led to it, or ""
};

// `folder` holds the libraries, or is an installation prefix or a build tree. NULL looks for what
// the llama.cpp on PATH links. Nothing is loaded.
bool qt_ggml_locate(const char *folder, struct qt_ggml_place *place, struct qt_error *error);

struct qt_ggml {
    struct qt_ggml_place place;
    void *handle;
    const char *version; // "" where ggml does not say
    bool older_api;      // no devices, as in ik_llama.cpp
};

// Loads the core library only: no backend, and so no GPU driver.
bool qt_ggml_load(const struct qt_ggml_place *place, struct qt_ggml *ggml, struct qt_error *error);

// The id under which this ggml has the format, by name, block size and type size; or -1.
int qt_ggml_type(const struct qt_ggml *ggml, enum qt_format_id format);

// The argument of ggml_init.
struct qt_ggml_arena {
    size_t bytes;
    void *memory;
    bool no_tensor_data;
};
