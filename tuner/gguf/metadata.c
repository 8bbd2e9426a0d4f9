#include "tuner/gguf/metadata.h"

#include <inttypes.h>
#include <string.h>

#include "tuner/gguf/error.h"

enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, VALUE_TYPE_COUNT };

static const int value_bytes[VALUE_TYPE_COUNT] = {
    [U8] = 1,  [I8] = 1,   [U16] = 2, [I16] = 2, [U32] = 4, [I32] = 4,
    [F32] = 4, [BOOL] = 1, [U64] = 8, [I64] = 8, [F64] = 8,
};

bool qt_gguf_read_string(struct qt_gguf_stream *stream, const char *what, uint64_t limit, char *out,
                         size_t out_size) {
    uint64_t length;
    if (!qt_gguf_read(stream, &length, sizeof length) ||
        !qt_gguf_within(stream->error, stream->path, what, length, limit))
        return false;
    size_t kept = QT_MIN(length, out_size - 1);
    out[kept] = '\0';
    return qt_gguf_read(stream, out, kept) && qt_gguf_skip(stream, length - kept);
}

static bool read_type(struct qt_gguf_stream *stream, uint32_t *type) {
    return qt_gguf_read(stream, type, sizeof *type) &&
           qt_gguf_within(stream->error, stream->path, "a value's type", *type,
                          VALUE_TYPE_COUNT - 1);
}

static bool read_array_start(struct qt_gguf_stream *stream, uint32_t *type, uint64_t *count) {
    return read_type(stream, type) && qt_gguf_read(stream, count, sizeof *count) &&
           qt_gguf_within(stream->error, stream->path, "an array's length", *count,
                          QT_GGUF_MAX_ARRAY);
}

static bool skip_values(struct qt_gguf_stream *stream, uint32_t type, uint64_t count, int depth) {
    if (value_bytes[type])
        return qt_gguf_skip(stream, count * value_bytes[type]);
    if (type == ARRAY && !qt_gguf_within(stream->error, stream->path, "the nesting of arrays",
                                         depth + 1, QT_GGUF_MAX_NESTING))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t inner;
        uint64_t length;
        if (type == STRING) {
            if (!qt_gguf_read(stream, &length, sizeof length) || !qt_gguf_skip(stream, length))
                return false;
        } else if (!read_array_start(stream, &inner, &length) ||
                   !skip_values(stream, inner, length, depth + 1)) {
            return false;
        }
    }
    return true;
}

static bool is_integer(uint32_t type) {
    return type <= I32 || type == U64 || type == I64;
}

// Only tuning depends on these, so a value of another kind is passed over.
static bool read_numbers(struct qt_gguf_stream *stream, uint32_t type,
                         struct qt_gguf_numbers *numbers) {
    enum { MOST_LAYERS = 4096 };
    uint64_t count = 1;
    const bool is_array = type == ARRAY;
    if (is_array && !read_array_start(stream, &type, &count))
        return false;
    if (!is_integer(type) || count > MOST_LAYERS)
        return skip_values(stream, type, count, is_array);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t value = 0;
        if (!qt_gguf_read(stream, &value, value_bytes[type]))
            return false;
        numbers->most = QT_MAX(numbers->most, value);
        numbers->positive += value > 0;
    }
    return true;
}

static struct qt_gguf_numbers *attention_key(struct qt_gguf_attention_keys *keys, const char *key) {
    const struct {
        const char *name;
        struct qt_gguf_numbers *numbers;
    } table[] = {{".block_count", &keys->layers},
                 {".full_attention_interval", &keys->period},
                 {".context_length", &keys->context},
                 {".embedding_length", &keys->embedding},
                 {".attention.head_count", &keys->heads},
                 {".attention.head_count_kv", &keys->kv_heads},
                 {".attention.key_length", &keys->k_size},
                 {".attention.value_length", &keys->v_size},
                 {".attention.sliding_window", &keys->window},
                 {".attention.key_length_swa", &keys->window_k_size},
                 {".attention.value_length_swa", &keys->window_v_size}};
    const char *dot = strchr(key, '.');
    for (size_t i = 0; dot && i < QT_COUNT(table); i++)
        if (strcmp(dot, table[i].name) == 0)
            return table[i].numbers;
    return NULL;
}

// Reads a count of any integer type, since writers disagree on its width and sign. Where the value
// is an array with an entry per layer, the first entry is kept.
static bool read_count(struct qt_gguf_stream *stream, const char *key, uint32_t type,
                       uint64_t *value) {
    uint64_t count = 1;
    if (type == ARRAY && !read_array_start(stream, &type, &count))
        return false;
    if (!is_integer(type))
        return qt_gguf_fail(stream->error, stream->path,
                            "is damaged: its %s is not an integer; " QT_GGUF_FETCH_AGAIN, key);
    *value = 0;
    return count == 0 || (qt_gguf_read(stream, value, value_bytes[type]) &&
                          skip_values(stream, type, count - 1, 0));
}

static uint64_t *field_of(struct qt_gguf_header *header, const char *key) {
    const char *dot = strchr(key, '.'); // an architecture's own keys start with its name
    if (dot && strcmp(dot, ".expert_used_count") == 0)
        return &header->experts_used;
    if (strcmp(key, "general.alignment") == 0)
        return &header->alignment;
    if (strcmp(key, "split.no") == 0)
        return &header->shard;
    if (strcmp(key, "split.count") == 0)
        return &header->shards;
    if (strcmp(key, "split.tensors.count") == 0)
        return &header->model_tensors;
    return NULL;
}

static bool read_pair(struct qt_gguf_stream *stream, struct qt_gguf_header *header) {
    char key[128];
    uint32_t type;
    if (!qt_gguf_read_string(stream, "a key's length", QT_GGUF_MAX_KEY_LENGTH, key, sizeof key) ||
        !read_type(stream, &type))
        return false;
    uint64_t *field = field_of(header, key);
    if (field)
        return read_count(stream, key, type, field);
    struct qt_gguf_numbers *numbers = attention_key(&header->attention, key);
    if (numbers)
        return read_numbers(stream, type, numbers);
    if (strcmp(strchrnul(key, '.'), ".pooling_type") == 0)
        return read_numbers(stream, type, &header->pooling);
    if (type == STRING && strcmp(key, "general.architecture") == 0)
        return qt_gguf_read_string(stream, "a string's length", QT_GGUF_MAX_HEADER,
                                   header->architecture, sizeof header->architecture);
    return skip_values(stream, type, 1, 0);
}

bool qt_gguf_read_metadata(struct qt_gguf_stream *stream, uint64_t count,
                           struct qt_gguf_header *header) {
    header->alignment = 32;
    for (uint64_t i = 0; i < count; i++)
        if (!read_pair(stream, header))
            return false;
    // The format asks for a multiple of 8, and ggml for a power of two.
    uint64_t alignment = header->alignment;
    if (alignment == 0 || alignment > UINT32_MAX ||
        (alignment % 8 != 0 && (alignment & (alignment - 1)) != 0))
        return qt_gguf_fail(stream->error, stream->path,
                            "is damaged: its alignment is %" PRIu64 "; " QT_GGUF_FETCH_AGAIN,
                            alignment);
    return true;
}
