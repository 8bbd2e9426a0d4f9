// Fuzzes the GGUF reader. An input is one or two files with SEPARATOR between them, named as the
// shards of a model. Each file's first four bytes are not part of it: they give the length of a
// hole after it, which stands in for the weights.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/gguf_input.h"
#include "tuner/gguf/model.h"

static const char *paths[2];

static void write_shard(int shard, const uint8_t *data, size_t size) {
    uint32_t hole = 0;
    size_t prefix = QT_MIN(size, sizeof hole);
    memcpy(&hole, data, prefix);
    hole %= 1 << 24; // a longer one reads as millions of empty strings, which takes seconds here
    fuzz_write(paths[shard], data + prefix, size - prefix);
    REQUIRE(truncate(paths[shard], (off_t)(size - prefix + hole)) == 0);
}

static void check_group(const struct qt_model_group *group) {
    REQUIRE(group->m > 0 && group->k > 0 && group->k % qt_formats[group->format].block == 0);
    REQUIRE(group->experts_used <= group->experts && !group->experts == !group->experts_used);
    size_t row_bytes = qt_row_bytes(group->format, group->k);
    REQUIRE(group->bytes == row_bytes * group->m * group->matrices);
    if (row_bytes > 1 << 16)
        return;
    void *rows = malloc(3 * row_bytes);
    struct qt_model_error error;
    REQUIRE(qt_model_read_rows(group, 3, rows, &error));
    free(rows);
}

// Whatever is accepted accounts for every tensor, within its files.
static void check_model(const struct qt_model *model) {
    int64_t tensors = 0, bytes = 0;
    for (int i = 0; i < model->file_count; i++) {
        tensors += model->files[i].tensors;
        bytes += (int64_t)model->files[i].bytes;
    }
    for (int i = 0; i < model->group_count; i++) {
        check_group(&model->groups[i]);
        tensors -= model->groups[i].tensors;
        bytes -= (int64_t)model->groups[i].bytes;
    }
    for (int i = 0; i < model->left_count; i++) {
        tensors -= model->left[i].tensors;
        bytes -= (int64_t)model->left[i].bytes;
    }
    REQUIRE(tensors == 0 && bytes > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!paths[0]) {
        paths[0] = fuzz_path("m-00001-of-00002.gguf");
        paths[1] = fuzz_path("m-00002-of-00002.gguf");
    }
    const uint8_t *end = data + size, *separator = memmem(data, size, SEPARATOR, strlen(SEPARATOR));
    const uint8_t *second = separator ? separator + strlen(SEPARATOR) : end;
    write_shard(0, data, (separator ?: end) - data);
    write_shard(1, second, end - second);

    struct qt_model model;
    struct qt_model_error error = {""};
    if (qt_model_read(&model, paths, separator ? 2 : 1, &error))
        check_model(&model);
    else
        REQUIRE(strstr(error.text, ".gguf: "));
    qt_model_free(&model);
    return 0;
}
