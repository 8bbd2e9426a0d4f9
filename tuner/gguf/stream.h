// Reads a header front to back through a fixed window, so that memory does not depend on what the
// file claims. Every function that returns false has set the error.
#pragma once

#include <sys/stat.h>

#include "tuner/gguf/model.h"

struct qt_gguf_stream {
    const char *path;
    struct qt_model_error *error;
    int descriptor;
    struct stat status;
    uint64_t position;
    uint64_t window_start, window_end;
    char window[16384];
};

// Opens a regular file that is not empty, and fills the window with its start.
bool qt_gguf_open(struct qt_gguf_stream *stream, const char *path, struct qt_model_error *error);
void qt_gguf_close(struct qt_gguf_stream *stream);

bool qt_gguf_skip(struct qt_gguf_stream *stream, uint64_t size);
bool qt_gguf_read(struct qt_gguf_stream *stream, void *out, size_t size); // up to a window's size
