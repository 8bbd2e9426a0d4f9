// Writes the seeds of the reader's fuzz target into the current folder.
#include <sys/stat.h>
#include <unistd.h>

#include "kernels/compiler.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/gguf_input.h"
#include "tests/gguf/writer.h"

static void append(FILE *seed, struct test_file file) {
    const char *path = "whole.tmp";
    char header[4096];
    struct stat status;
    long size = write_gguf(path, file);
    FILE *whole = fopen(path, "rb");
    REQUIRE(whole && fstat(fileno(whole), &status) == 0 && fread(header, size, 1, whole) == 1);
    fclose(whole);
    unlink(path);
    put_u32(seed, status.st_size - size);
    fwrite(header, size, 1, seed);
}

static void write_seed(const char *name, struct test_file file) {
    FILE *seed = fopen(name, "wb");
    REQUIRE(seed);
    append(seed, file);
    if (file.shards) {
        fputs(SEPARATOR, seed);
        file.shard = 2;
        append(seed, file);
    }
    REQUIRE(fclose(seed) == 0);
}

int main(void) {
    const struct test_tensor odd[] = {{"token_embd.weight", OLD_PQ2_0, {256, 64}},
                                      {"b", IQ4_K, {256, 2}},
                                      {"c", F16, {3, 3, 3, 3}},
                                      {"d", OLD_PQ2_0, {128, 2}}};
    write_seed("small", (struct test_file){.tensors = small_model,
                                           .tensor_count = SMALL_MODEL_TENSORS,
                                           .experts_used = 2});
    write_seed("odd", (struct test_file){.tensors = odd,
                                         .tensor_count = QT_COUNT(odd),
                                         .version = 2,
                                         .alignment = 8,
                                         .architecture = "bert"});
    write_seed("split",
               (struct test_file){
                   .tensors = odd, .tensor_count = 2, .shard = 1, .shards = 2, .model_tensors = 4});
    write_seed("vocabulary", (struct test_file){0});
    return 0;
}
