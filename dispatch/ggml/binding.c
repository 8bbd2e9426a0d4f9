#include "dispatch/ggml/binding.h"

#include "kernels/format.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#define LOOK_UP(result, name, ...) found.name = dlsym(scope, "ggml_" #name);

struct qt_ggml qt_ggml_bind(void *scope) {
    struct qt_ggml found;
    QT_GGML_ALL(LOOK_UP)
    return found;
}

struct spelling {
    int format;
    const char *name;
    int type;
};

static const struct spelling spellings_of_forks[] = {
    {QT_Q1_0, "Q1_0_G128", 41}, // ik_llama.cpp
    {QT_PQ2_0, "Q2_0", 42},     // older builds by PrismML
};

static bool has_blocks_of(const struct qt_ggml *ggml, int type, int format) {
    return format >= 0 && ggml->blck_size(type) == qt_formats[format].block &&
           ggml->type_size(type) == (size_t)qt_formats[format].block_bytes;
}

// An id alone proves nothing, since forks reuse ids. Nor does a name alone.
int qt_ggml_format_of(const struct qt_ggml *ggml, int type) {
    const char *name = ggml->type_name(type);
    if (!name)
        return QT_UNKNOWN_FORMAT;
    for (size_t i = 0; i < QT_COUNT(spellings_of_forks); i++)
        if (!strcasecmp(name, spellings_of_forks[i].name) &&
            has_blocks_of(ggml, type, spellings_of_forks[i].format))
            return spellings_of_forks[i].format;
    const int format = qt_format_named(name);
    if (has_blocks_of(ggml, type, format))
        return format;
    return ggml->blck_size(type) == 1 ? QT_UNQUANTIZED : QT_UNKNOWN_FORMAT;
}

// ggml does not say how many types it has. Only the presence of a type's dequantizer makes it safe
// to ask about the type. Every ggml that qtune can load has the floats of 16 bits and more.
static bool has_type(const struct qt_ggml *ggml, void *scope, const struct spelling *spelling) {
    char symbol[64];
    snprintf(symbol, sizeof symbol, "dequantize_row_%s", spelling->name);
    for (char *c = symbol; *c; c++)
        *c = *c == 'K' ? 'K' : (char)tolower(*c);
    const struct qt_format *f = &qt_formats[spelling->format];
    return ((f->is_float && f->block_bytes > 1) || dlsym(scope, symbol)) &&
           qt_ggml_format_of(ggml, spelling->type) == spelling->format;
}

int qt_ggml_type_of(const struct qt_ggml *ggml, void *scope, int format) {
    const struct spelling usual = {format, qt_formats[format].name, qt_formats[format].ggml_type};
    if (has_type(ggml, scope, &usual))
        return usual.type;
    for (size_t i = 0; i < QT_COUNT(spellings_of_forks); i++)
        if (spellings_of_forks[i].format == format && has_type(ggml, scope, &spellings_of_forks[i]))
            return spellings_of_forks[i].type;
    return -1;
}

bool qt_file_id(const char *path, char id[QT_ID_SIZE], struct qt_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return qt_fail(error, "%s: %s", path, strerror(errno));
    uint64_t hash = QT_EMPTY_HASH;
    char chunk[16384];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file));)
        hash = qt_hash_bytes(hash, chunk, count);
    const bool ok = !ferror(file) || qt_fail(error, "%s: %s", path, strerror(errno));
    fclose(file);
    if (ok)
        qt_hash_id(hash, id);
    return ok;
}
