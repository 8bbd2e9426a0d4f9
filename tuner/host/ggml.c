#include "tuner/host/ggml.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct spelling {
    enum qt_format_id format;
    const char *name;
    int type;
};

static const struct spelling other_spellings[] = {
    {QT_Q1_0, "Q1_0_G128", 41}, // ik_llama.cpp
    {QT_PQ2_0, "Q2_0", 42},     // older builds by PrismML
};

bool qt_ggml_load(const struct qt_ggml_place *place, struct qt_ggml *ggml, struct qt_error *error) {
    *ggml = (struct qt_ggml){.place = *place, .handle = dlopen(place->library, RTLD_NOW)};
    if (!ggml->handle)
        return qt_fail(error, "cannot load ggml: %s", dlerror());
    static const char *const needed[] = {"ggml_init", "ggml_free", "ggml_type_name",
                                         "ggml_blck_size", "ggml_type_size"};
    for (size_t i = 0; i < QT_COUNT(needed); i++)
        if (!dlsym(ggml->handle, needed[i]))
            return qt_fail(error, "%s is not ggml: it lacks %s", place->library, needed[i]);

    const char *(*version)(void) = dlsym(ggml->handle, "ggml_version");
    ggml->version = version ? version() : "";
    ggml->older_api = !dlsym(ggml->handle, "ggml_backend_dev_init");

    // The first context fills the tables that older dequantizers read.
    void *(*init)(struct qt_ggml_arena) = dlsym(ggml->handle, "ggml_init");
    void (*release)(void *) = dlsym(ggml->handle, "ggml_free");
    release(init((struct qt_ggml_arena){0}));
    return true;
}

static bool has_type(const struct qt_ggml *ggml, const struct spelling *spelling) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "dequantize_row_%s", spelling->name);
    for (char *c = symbol; *c; c++)
        *c = *c == 'K' ? 'K' : (char)tolower(*c);
    // ggml does not say how many types it has, and an id past them aborts or reads garbage. Only
    // the dequantizer's presence makes it safe to ask.
    if (!dlsym(ggml->handle, symbol))
        return false;
    const char *(*name_of)(int) = dlsym(ggml->handle, "ggml_type_name");
    int64_t (*block_of)(int) = dlsym(ggml->handle, "ggml_blck_size");
    size_t (*bytes_of)(int) = dlsym(ggml->handle, "ggml_type_size");
    const struct qt_format *f = &qt_formats[spelling->format];
    const char *name = name_of(spelling->type);
    return name && !strcasecmp(name, spelling->name) && block_of(spelling->type) == f->block &&
           bytes_of(spelling->type) == (size_t)f->block_bytes;
}

int qt_ggml_type(const struct qt_ggml *ggml, enum qt_format_id format) {
    const struct spelling usual = {format, qt_formats[format].name, qt_formats[format].ggml_type};
    if (has_type(ggml, &usual))
        return usual.type;
    for (size_t i = 0; i < QT_COUNT(other_spellings); i++)
        if (other_spellings[i].format == format && has_type(ggml, &other_spellings[i]))
            return other_spellings[i].type;
    return -1;
}
