#include "tuner/gguf/sizes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tuner/gguf/error.h"

enum { ID_COUNT = 256 }; // every known type's id is below this

// Forks give some type ids another layout. This is what the tensors of one id show about one of the
// layouts that it can mean.
struct evidence {
    bool refuted;   // by a tensor's shape, or by the distance to the next one
    bool ends_file; // it explains the file's length, which a cut-off file may do by chance
};

static uint64_t elements_of(const struct qt_gguf_tensor *tensor) {
    return tensor->k * tensor->m * tensor->matrices;
}

static uint64_t bytes_as(const struct qt_gguf_tensor *tensor, struct qt_gguf_type type) {
    return elements_of(tensor) / type.block * type.block_bytes;
}

// An empty tensor shares its offset with the next.
static int compare_places(const void *left, const void *right) {
    const struct qt_gguf_tensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (elements_of(a) != 0) - (elements_of(b) != 0);
}

static void weigh(const struct qt_gguf_header *header, size_t index, struct qt_gguf_type type,
                  struct evidence *evidence) {
    const struct qt_gguf_tensor *tensor = &header->tensors[index];
    uint64_t end = tensor->offset + bytes_as(tensor, type), padded = qt_gguf_align(header, end);
    if (tensor->k % type.block != 0)
        evidence->refuted = true;
    else if (index + 1 < header->tensor_count)
        evidence->refuted |= tensor[1].offset < end || tensor[1].offset > padded;
    else
        evidence->ends_file |= header->file_bytes >= end && header->file_bytes <= padded;
}

// Chooses a layout for each type id. A model was written by one program, so all of its tensors with
// that id have the same layout.
static void choose_meanings(const struct qt_gguf_shards *shards,
                            struct qt_gguf_type types[ID_COUNT]) {
    struct evidence evidence[ID_COUNT][QT_GGUF_MAX_MEANINGS] = {0};
    for (size_t s = 0; s < shards->count; s++) {
        const struct qt_gguf_header *header = &shards->headers[s];
        for (size_t t = 0; t < header->tensor_count; t++) {
            uint32_t id = header->tensors[t].type_id;
            for (int i = 0; i < QT_GGUF_MAX_MEANINGS && qt_gguf_type_is_disputed(id); i++) {
                struct qt_gguf_type type = qt_gguf_type_meaning(id, i);
                if (type.block)
                    weigh(header, t, type, &evidence[id][i]);
            }
        }
    }
    for (uint32_t id = 0; id < ID_COUNT; id++) {
        int best = QT_GGUF_MAX_MEANINGS; // the unknown type
        for (int i = 0; i < QT_GGUF_MAX_MEANINGS; i++)
            if (!evidence[id][i].refuted &&
                (best == QT_GGUF_MAX_MEANINGS ||
                 (evidence[id][i].ends_file && !evidence[id][best].ends_file)))
                best = i;
        types[id] = qt_gguf_type_meaning(id, best);
    }
}

static bool check_length(const struct qt_gguf_header *header, struct qt_model_error *error) {
    const struct qt_gguf_tensor *last = &header->tensors[header->tensor_count - 1];
    bool exact = last->type.block != 0;
    // No format is known that spends less than a bit on a weight.
    uint64_t end = last->offset + (exact ? last->bytes : elements_of(last) / 8);
    if (end <= header->file_bytes)
        return true;
    uint64_t missing = end - header->file_bytes;
    return qt_gguf_fail(error, header->path,
                        "is cut off: %s%" PRIu64 " of its %" PRIu64
                        " bytes are missing; finish the download, or join its parts",
                        exact ? "" : "at least ", missing, end);
}

static bool settle_file(struct qt_gguf_header *header, const struct qt_gguf_type types[ID_COUNT],
                        struct qt_model_error *error) {
    for (size_t t = 0; t < header->tensor_count; t++) {
        struct qt_gguf_tensor *tensor = &header->tensors[t];
        bool is_last = t + 1 == header->tensor_count;
        uint64_t next = is_last ? QT_MAX(header->file_bytes, tensor->offset) : tensor[1].offset;
        tensor->type = tensor->type_id < ID_COUNT ? types[tensor->type_id]
                                                  : qt_gguf_type_meaning(tensor->type_id, 0);
        if (tensor->type.block == 0) {
            tensor->bytes = next - tensor->offset;
            continue;
        }
        if (tensor->k % tensor->type.block != 0)
            return qt_gguf_fail(error, header->path,
                                "is damaged: the rows of %s hold %" PRIu64
                                " weights, not whole %s blocks of %d; " QT_GGUF_FETCH_AGAIN,
                                tensor->name, tensor->k, tensor->type.name, tensor->type.block);
        tensor->bytes = bytes_as(tensor, tensor->type);
        if (!is_last && tensor->bytes > next - tensor->offset)
            return qt_gguf_fail(error, header->path,
                                "is damaged: the tensors %s and %s overlap; " QT_GGUF_FETCH_AGAIN,
                                tensor->name, tensor[1].name);
    }
    return header->tensor_count == 0 || check_length(header, error);
}

bool qt_gguf_settle_sizes(struct qt_gguf_shards *shards, struct qt_model_error *error) {
    for (size_t s = 0; s < shards->count; s++)
        qsort(shards->headers[s].tensors, shards->headers[s].tensor_count,
              sizeof(struct qt_gguf_tensor), compare_places);
    struct qt_gguf_type types[ID_COUNT];
    choose_meanings(shards, types);
    for (size_t s = 0; s < shards->count; s++)
        if (!settle_file(&shards->headers[s], types, error))
            return false;
    return true;
}
