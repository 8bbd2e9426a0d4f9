// Files that people mistake for a GGUF model.
#pragma once

#include <stddef.h>

// What a file that starts with these bytes is, and what to do about it.
const char *qt_gguf_describe_foreign(const char *start, size_t size);
