#include "tuner/gguf/types.h"

// ggml's types that qtune does not multiply. 4, 5, 31 to 33 and 36 to 38 are retired.
static const struct qt_gguf_type other_types[] = {
    [9] = {"Q8_1", -1, 0, 0}, [15] = {"Q8_K", -1, 256, 292}, [24] = {"I8", -1, 1, 1},
    [25] = {"I16", -1, 1, 2}, [26] = {"I32", -1, 1, 4},      [27] = {"I64", -1, 1, 8},
    [28] = {"F64", -1, 1, 8},
};

static struct qt_gguf_type type_of(int format) {
    const struct qt_format *f = &qt_formats[format];
    return (struct qt_gguf_type){f->name, format, f->block, f->block_bytes};
}

struct qt_gguf_type qt_gguf_type_meaning(uint32_t id, int index) {
    if (index == 0) {
        for (int format = 0; format < QT_FORMAT_COUNT; format++)
            if ((uint32_t)qt_formats[format].ggml_type == id)
                return type_of(format);
        if (id < QT_COUNT(other_types) && other_types[id].name)
            return other_types[id];
    }
    // PrismML's first files hold PQ2_0 under the id that llama.cpp then gave to Q2_0.
    if (index == 1 && id == (uint32_t)qt_formats[QT_Q2_0].ggml_type)
        return type_of(QT_PQ2_0);
    return (struct qt_gguf_type){.format = -1};
}

// Forks number their own types from the end of llama.cpp's list, and llama.cpp later gives the same
// numbers to other types.
bool qt_gguf_type_is_disputed(uint32_t id) {
    return id >= (uint32_t)qt_formats[QT_NVFP4].ggml_type;
}
