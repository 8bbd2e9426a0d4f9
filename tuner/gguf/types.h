// What a GGUF type id can mean.
#pragma once

#include "kernels/format.h"

struct qt_gguf_type {
    const char *name;       // NULL if unknown
    int format;             // or -1 if qtune has no kernels for it
    int block, block_bytes; // 0 if unknown
};

enum { QT_GGUF_MAX_MEANINGS = 2 };

// Returns meaning number `index` of an id. The first is llama.cpp's own, and after the last comes
// the unknown type.
struct qt_gguf_type qt_gguf_type_meaning(uint32_t id, int index);

// Whether forks of llama.cpp have given this id of one of qtune's formats another layout.
bool qt_gguf_type_is_disputed(uint32_t id);
