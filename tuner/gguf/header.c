#include "tuner/gguf/header.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tuner/gguf/error.h"
#include "tuner/gguf/foreign.h"
#include "tuner/gguf/metadata.h"

static bool read_version(struct qt_gguf_stream *stream, uint32_t *version) {
    struct qt_model_error *error = stream->error;
    const char *path = stream->path;
    if (memcmp(stream->window, "GGUF", QT_MIN(stream->window_end, 4)) != 0)
        return qt_gguf_fail(error, path, "%s",
                            qt_gguf_describe_foreign(stream->window, stream->window_end));
    if (!qt_gguf_skip(stream, 4) || !qt_gguf_read(stream, version, sizeof *version))
        return false;
    if (*version == 2 || *version == 3)
        return true;
    if (*version == 1)
        return qt_gguf_fail(error, path,
                            "is GGUF v1, which llama.cpp no longer loads; download a newer file, "
                            "or convert the model again");
    if (*version != 0 && (*version & 0xffffff) == 0)
        return qt_gguf_fail(error, path,
                            "is big-endian; download the model's little-endian file instead");
    return qt_gguf_fail(error, path,
                        "is GGUF v%" PRIu32 ", and qtune reads v2 and v3; update qtune, or if "
                        "llama.cpp refuses it too, " QT_GGUF_FETCH_AGAIN,
                        *version);
}

static bool read_limited(struct qt_gguf_stream *stream, const char *what, uint64_t limit,
                         size_t size, uint64_t *value) {
    *value = 0;
    return qt_gguf_read(stream, value, size) &&
           qt_gguf_within(stream->error, stream->path, what, *value, limit);
}

static bool read_shape(struct qt_gguf_stream *stream, struct qt_gguf_tensor *tensor) {
    uint64_t dimensions, extents[QT_GGUF_MAX_DIMENSIONS] = {1, 1, 1, 1}, elements = 1;
    if (!read_limited(stream, "a tensor's number of dimensions", QT_GGUF_MAX_DIMENSIONS, 4,
                      &dimensions))
        return false;
    for (uint64_t i = 0; i < dimensions; i++) {
        if (!read_limited(stream, "a tensor's dimension", QT_GGUF_MAX_EXTENT, 8, &extents[i]))
            return false;
        if (__builtin_mul_overflow(elements, QT_MAX(extents[i], 1), &elements))
            elements = UINT64_MAX;
    }
    tensor->k = extents[0];
    tensor->m = extents[1];
    tensor->matrices = extents[2] * extents[3];
    return qt_gguf_within(stream->error, stream->path, "a tensor's number of weights", elements,
                          QT_GGUF_MAX_ELEMENTS);
}

static bool read_tensor(struct qt_gguf_stream *stream, struct qt_gguf_tensor *tensor) {
    return qt_gguf_read_string(stream, "the length of a tensor's name", QT_GGUF_MAX_NAME_LENGTH,
                               tensor->name, sizeof tensor->name) &&
           read_shape(stream, tensor) &&
           qt_gguf_read(stream, &tensor->type_id, sizeof tensor->type_id) &&
           read_limited(stream, "a tensor's offset", QT_GGUF_MAX_OFFSET, 8, &tensor->offset);
}

static bool read_tensors(struct qt_gguf_stream *stream, uint64_t count,
                         struct qt_gguf_header *header) {
    header->tensors = calloc(QT_MAX(count, 1), sizeof *header->tensors);
    if (!header->tensors)
        return qt_gguf_fail_errno(stream->error, stream->path);
    header->tensor_count = count;
    for (uint64_t i = 0; i < count; i++)
        if (!read_tensor(stream, &header->tensors[i]))
            return false;
    uint64_t data_start = qt_gguf_align(header, stream->position);
    for (uint64_t i = 0; i < count; i++)
        header->tensors[i].offset += data_start;
    return true;
}

static bool read_header(struct qt_gguf_stream *stream, size_t max_tensors,
                        struct qt_gguf_header *header) {
    header->path = strdup(stream->path);
    if (!header->path)
        return qt_gguf_fail_errno(stream->error, stream->path);
    header->file_bytes = stream->status.st_size;
    header->device = stream->status.st_dev;
    header->inode = stream->status.st_ino;
    uint64_t tensors, keys;
    return read_version(stream, &header->version) &&
           read_limited(stream, "the number of tensors", max_tensors, 8, &tensors) &&
           read_limited(stream, "the number of keys", QT_GGUF_MAX_KEYS, 8, &keys) &&
           qt_gguf_read_metadata(stream, keys, header) && read_tensors(stream, tensors, header);
}

bool qt_gguf_read_header(struct qt_gguf_header *header, const char *path, size_t max_tensors,
                         struct qt_model_error *error) {
    *header = (struct qt_gguf_header){0};
    struct qt_gguf_stream stream;
    bool ok = qt_gguf_open(&stream, path, error) && read_header(&stream, max_tensors, header);
    qt_gguf_close(&stream);
    return ok;
}

void qt_gguf_free_header(struct qt_gguf_header *header) {
    free(header->path);
    free(header->tensors);
    *header = (struct qt_gguf_header){0};
}
