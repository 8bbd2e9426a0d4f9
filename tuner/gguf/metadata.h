// A header's keys and values.
#pragma once

#include "tuner/gguf/header.h"
#include "tuner/gguf/stream.h"

// Reads `count` pairs, and keeps in `header` those that it has a field for.
bool qt_gguf_read_metadata(struct qt_gguf_stream *stream, uint64_t count,
                           struct qt_gguf_header *header);

// Reads a string of up to `limit` bytes, and keeps as much as fits `out`.
bool qt_gguf_read_string(struct qt_gguf_stream *stream, const char *what, uint64_t limit, char *out,
                         size_t out_size);
