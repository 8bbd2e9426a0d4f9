// Where the tensors of GGUF files lie. An index only gives hints, and whatever depends on one is
// checked against the bytes. So it skips all that it does not need, and explains no failure.
#pragma once

#include "variants/operation.h"

#include <sys/types.h>

struct qt_indexed_tensor {
    char name[64];
    uint32_t type; // the id in the file
    int64_t ne[4];
    int file; // a descriptor that the index owns
    int64_t offset;
};

// Start with zeros.
struct qt_model_index {
    struct qt_indexed_tensor *tensors; // by name
    size_t count;
    int *files;
    size_t file_count;
};

// A file that cannot be read as GGUF adds nothing.
void qt_index_add(struct qt_model_index *index, const char *path);

// A file that the program has open.
struct qt_open_file {
    int descriptor;
    dev_t device;
    ino_t inode;
};

// Adds the GGUF files that the program has open, as llama.cpp has while it loads them. Returns one
// of those; its inode is 0 if there is none.
struct qt_open_file qt_index_add_open_files(struct qt_model_index *index);
bool qt_is_still_open(const struct qt_open_file *file);

void qt_index_free(struct qt_model_index *index);

const struct qt_indexed_tensor *qt_index_find(const struct qt_model_index *index, const char *name);

// The shape and the slices of a tensor that is likely to be multiplied; false for any other.
bool qt_indexed_weight(const struct qt_model_index *index, const struct qt_indexed_tensor *tensor,
                       struct qt_shape *shape, int64_t *slices);

// Opens a descriptor's file again, for reading, with an offset and flags of its own; -1 on failure.
int qt_reopen(int descriptor);
