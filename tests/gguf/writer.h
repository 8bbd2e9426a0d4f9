// Writes GGUF files for tests, sound or not. Tensor sizes come from the caller, not from the
// reader's tables.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { GGUF_U16 = 2, GGUF_U32 = 4, GGUF_I32 = 5, GGUF_F32 = 6, GGUF_STRING = 8, GGUF_ARRAY = 9 };

struct test_type {
    uint32_t id;
    int block, block_bytes;
};

// As ggml-common.h defines them, and IQ4_K as ik_llama.cpp does.
static const struct test_type F32 = {0, 1, 4}, F16 = {1, 1, 2}, BF16 = {30, 1, 2},
                              Q4_0 = {2, 32, 18}, Q8_0 = {8, 32, 34}, Q4_K = {12, 256, 144},
                              Q6_K = {14, 256, 210}, Q2_0 = {42, 64, 18}, PQ2_0 = {142, 128, 34},
                              OLD_PQ2_0 = {42, 128, 34}, IQ4_K = {139, 256, 144};

struct test_tensor {
    const char *name;
    struct test_type type;
    uint64_t shape[4]; // k first; ends at the first 0
};

// What is 0 takes the usual value, or is left out.
struct test_file {
    uint32_t version, alignment;
    const char *architecture;
    uint32_t experts_used;
    int shard, shards, model_tensors; // the shard counts from 1
    const struct test_tensor *tensors;
    int tensor_count;
    bool sparse;   // leave holes for the weights
    bool unpadded; // end with the last weight
};

// A small model: four groups, an embedding table and two float vectors.
enum { SMALL_MODEL_TENSORS = 8 };
extern const struct test_tensor small_model[SMALL_MODEL_TENSORS];

// Returns the size of the header, before its padding.
long write_gguf(const char *path, struct test_file file);

// The byte that write_gguf puts at that place in that tensor.
uint8_t weight_byte(const char *tensor, uint64_t index);

// For headers that write_gguf cannot make.
FILE *start_gguf(const char *path, uint32_t version, uint64_t tensors, uint64_t keys);
void put_u32(FILE *out, uint32_t value);
void put_u64(FILE *out, uint64_t value);
void put_string(FILE *out, const char *text);
void put_key(FILE *out, const char *key, uint32_t type);
void put_array_start(FILE *out, uint32_t type, uint64_t count);
void put_tensor(FILE *out, const struct test_tensor *tensor, uint64_t offset);
// Closes the file, and extends it with a hole to `size` if that is not 0.
void end_gguf(FILE *out, uint64_t size);
