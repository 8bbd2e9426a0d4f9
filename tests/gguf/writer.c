#include "tests/gguf/writer.h"

#include <err.h>
#include <string.h>
#include <unistd.h>

const struct test_tensor small_model[SMALL_MODEL_TENSORS] = {
    {"token_embd.weight", {12, 256, 144}, {256, 10}},
    {"blk.0.attn_norm.weight", {0, 1, 4}, {256}},
    {"blk.0.attn_q.weight", {12, 256, 144}, {256, 6}},
    {"blk.0.ffn_down.weight", {2, 32, 18}, {96, 5}},
    {"blk.1.attn_norm.weight", {0, 1, 4}, {256}},
    {"blk.1.attn_q.weight", {12, 256, 144}, {256, 6}},
    {"blk.1.ffn_up_exps.weight", {8, 32, 34}, {576, 3, 4}},
    {"output.weight", {14, 256, 210}, {256, 10}},
};

void put_u32(FILE *out, uint32_t value) {
    fwrite(&value, sizeof value, 1, out);
}

void put_u64(FILE *out, uint64_t value) {
    fwrite(&value, sizeof value, 1, out);
}

void put_string(FILE *out, const char *text) {
    put_u64(out, strlen(text));
    fputs(text, out);
}

void put_key(FILE *out, const char *key, uint32_t type) {
    put_string(out, key);
    put_u32(out, type);
}

void put_array_start(FILE *out, uint32_t type, uint64_t count) {
    put_u32(out, type);
    put_u64(out, count);
}

void put_tensor(FILE *out, const struct test_tensor *tensor, uint64_t offset) {
    uint32_t dimensions = 0;
    while (dimensions < 4 && tensor->shape[dimensions])
        dimensions++;
    put_string(out, tensor->name);
    put_u32(out, dimensions);
    fwrite(tensor->shape, sizeof tensor->shape[0], dimensions, out);
    put_u32(out, tensor->type.id);
    put_u64(out, offset);
}

FILE *start_gguf(const char *path, uint32_t version, uint64_t tensors, uint64_t keys) {
    FILE *out = fopen(path, "wb");
    if (!out)
        err(1, "%s", path);
    fputs("GGUF", out);
    put_u32(out, version);
    put_u64(out, tensors);
    put_u64(out, keys);
    return out;
}

void end_gguf(FILE *out, uint64_t size) {
    if (fflush(out) != 0 || (size && ftruncate(fileno(out), (off_t)size) != 0) || fclose(out) != 0)
        err(1, "writing a GGUF file");
}

uint8_t weight_byte(const char *tensor, uint64_t index) {
    uint64_t sum = index % 251;
    while (*tensor)
        sum += (uint8_t)*tensor++;
    return sum % 120; // so that any two bytes are a finite fp16 scale
}

static uint64_t bytes_of(const struct test_tensor *tensor) {
    uint64_t weights = 1;
    for (int i = 0; i < 4 && tensor->shape[i]; i++)
        weights *= tensor->shape[i];
    return weights / tensor->type.block * tensor->type.block_bytes;
}

static uint64_t pad(const struct test_file *file, uint64_t size) {
    uint64_t alignment = file->alignment ?: 32;
    return (size + alignment - 1) / alignment * alignment;
}

static void put_number(FILE *out, const char *key, uint32_t type, uint32_t value) {
    put_key(out, key, type);
    fwrite(&value, type == GGUF_U16 ? 2 : 4, 1, out);
}

static void put_model_keys(FILE *out, const struct test_file *file) {
    put_key(out, "general.architecture", GGUF_STRING);
    put_string(out, file->architecture ?: "llama");
    put_number(out, "llama.expert_used_count", GGUF_U32, file->experts_used);
    put_key(out, "tokenizer.ggml.tokens", GGUF_ARRAY);
    put_array_start(out, GGUF_STRING, 2);
    put_string(out, "<s>");
    put_string(out, "\xe2\x96\x81the");
    put_key(out, "tokenizer.ggml.scores", GGUF_ARRAY);
    put_array_start(out, GGUF_F32, 2);
    put_u64(out, 0);
}

long write_gguf(const char *path, struct test_file file) {
    bool is_first = file.shard <= 1;
    FILE *out = start_gguf(path, file.version ?: 3, file.tensor_count,
                           4 * is_first + (file.alignment != 0) + 3 * (file.shard != 0));
    if (is_first)
        put_model_keys(out, &file);
    if (file.alignment)
        put_number(out, "general.alignment", GGUF_U32, file.alignment);
    if (file.shard) {
        put_number(out, "split.no", GGUF_U16, file.shard - 1);
        put_number(out, "split.count", GGUF_U16, file.shards);
        put_number(out, "split.tensors.count", GGUF_I32, file.model_tensors);
    }
    uint64_t offset = 0;
    for (int i = 0; i < file.tensor_count; i++) {
        put_tensor(out, &file.tensors[i], offset);
        offset += pad(&file, bytes_of(&file.tensors[i]));
    }
    long header_bytes = ftell(out);
    uint64_t end = header_bytes;
    for (int i = 0; i < file.tensor_count; i++) {
        uint64_t start = pad(&file, end), bytes = bytes_of(&file.tensors[i]);
        if (!file.sparse) {
            fseeko(out, (off_t)start, SEEK_SET);
            for (uint64_t j = 0; j < bytes; j++)
                putc(weight_byte(file.tensors[i].name, j), out);
        }
        end = start + bytes;
    }
    end_gguf(out, file.unpadded ? end : pad(&file, end));
    return header_bytes;
}
