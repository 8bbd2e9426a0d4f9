// What the reader accepts. docs/commands.md states these.
#pragma once

enum {
    QT_GGUF_MAX_HEADER = 256 << 20, // bytes of one file's header, and so of any string in it
    QT_GGUF_MAX_KEYS = 1 << 16,
    QT_GGUF_MAX_KEY_LENGTH = 65535,
    QT_GGUF_MAX_ARRAY = 1 << 26,   // elements
    QT_GGUF_MAX_NESTING = 8,       // of arrays
    QT_GGUF_MAX_TENSORS = 1 << 17, // in all of a model's shards
    QT_GGUF_MAX_NAME_LENGTH = 127, // of a tensor
    QT_GGUF_MAX_DIMENSIONS = 4,
    QT_GGUF_MAX_SHARDS = 4096,
    QT_GGUF_MAX_SHAPES = 1024, // distinct shapes of weights, and kinds of other tensors
};

// With these limits, no size or sum of two sizes overflows.
#define QT_GGUF_MAX_EXTENT (1ULL << 32) // of one dimension
#define QT_GGUF_MAX_ELEMENTS (1ULL << 48)
#define QT_GGUF_MAX_OFFSET (1ULL << 56)
