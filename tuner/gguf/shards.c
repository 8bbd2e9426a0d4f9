#include "tuner/gguf/shards.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tuner/gguf/error.h"
#include "tuner/host/ollama.h"

// llama-gguf-split ends a file's name with the shard's number, from 1, and the number of shards.
#define SUFFIX "-%05" PRIu64 "-of-%05" PRIu64 ".gguf"

// Builds the path of shard `index` in the folder of `path`. That only works if `path` ends with the
// number of the shard `given`, as llama-gguf-split writes it.
static bool sibling_of(const char *path, const struct qt_gguf_header *given, uint64_t index,
                       char out[PATH_MAX]) {
    char suffix[64];
    int stem = (int)strlen(path) -
               snprintf(suffix, sizeof suffix, SUFFIX, given->shard + 1, given->shards);
    return stem >= 0 && strcmp(path + stem, suffix) == 0 &&
           snprintf(out, PATH_MAX, "%.*s" SUFFIX, stem, path, index + 1, given->shards) < PATH_MAX;
}

// Looks beside the given path first, and then beside the target of its link. In Hugging Face's
// cache only the links have shard names; their targets are named by a hash.
static bool find_shard(const struct qt_gguf_header *given, uint64_t index, char path[PATH_MAX],
                       struct qt_model_error *error) {
    bool named = sibling_of(given->path, given, index, path);
    if (named && access(path, F_OK) == 0)
        return true;
    char target[PATH_MAX], beside_target[PATH_MAX];
    if (realpath(given->path, target) && sibling_of(target, given, index, beside_target) &&
        (!named || access(beside_target, F_OK) == 0)) {
        memcpy(path, beside_target, strlen(beside_target) + 1);
        named = true;
    }
    if (!named)
        return qt_gguf_fail(error, given->path,
                            "is shard %" PRIu64 " of %" PRIu64 ", but its name does not lead to "
                            "the others; rename it to end in " SUFFIX ", and them likewise",
                            given->shard + 1, given->shards, given->shard + 1, given->shards);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return qt_gguf_fail(error, path,
                            "shard %" PRIu64 " of %" PRIu64
                            " is missing; download it to the folder of the others",
                            index + 1, given->shards);
    return true;
}

static bool read_others(struct qt_gguf_shards *shards, const struct qt_gguf_header *given,
                        struct qt_model_error *error) {
    size_t tensors = given->tensor_count;
    for (size_t i = 0; i < shards->count; i++) {
        struct qt_gguf_header *header = &shards->headers[i];
        char path[PATH_MAX];
        if (header == given)
            continue;
        if (!find_shard(given, i, path, error) ||
            !qt_gguf_read_header(header, path, QT_GGUF_MAX_TENSORS - tensors, error))
            return false;
        if (header->shard != i || header->shards != given->shards ||
            header->model_tensors != given->model_tensors)
            return qt_gguf_fail(error, path,
                                "is not shard %zu of the same model as the files beside "
                                "it; " QT_GGUF_FETCH_AGAIN,
                                i + 1);
        tensors += header->tensor_count;
    }
    if (given->model_tensors != 0 && given->model_tensors != tensors)
        return qt_gguf_fail(error, given->path,
                            "its shards hold %zu tensors, not the model's %" PRIu64
                            "; download them again, all from one place",
                            tensors, given->model_tensors);
    return true;
}

static bool make_room(struct qt_gguf_shards *shards, struct qt_gguf_header *given,
                      struct qt_model_error *error) {
    if (given->shards <= 1) { // merging shards leaves a count of 0
        given->shard = 0;
        given->shards = 1;
    }
    if (!qt_gguf_within(error, given->path, "the number of shards", given->shards,
                        QT_GGUF_MAX_SHARDS) ||
        !qt_gguf_within(error, given->path, "the shard's index", given->shard, given->shards - 1))
        return false;
    shards->headers = calloc(given->shards, sizeof *shards->headers);
    if (!shards->headers)
        return qt_gguf_fail_errno(error, given->path);
    shards->count = given->shards;
    return true;
}

bool qt_gguf_read_shards(struct qt_gguf_shards *shards, const char *path,
                         struct qt_model_error *error) {
    *shards = (struct qt_gguf_shards){0};
    char blob[PATH_MAX];
    struct qt_error why;
    if (qt_may_name_ollama_model(path)) {
        if (!qt_ollama_model(path, blob, &why)) {
            snprintf(error->text, sizeof error->text, "%s", why.text);
            return false;
        }
        path = blob;
    }
    struct qt_gguf_header given;
    if (!qt_gguf_read_header(&given, path, QT_GGUF_MAX_TENSORS, error) ||
        !make_room(shards, &given, error)) {
        qt_gguf_free_header(&given);
        return false;
    }
    shards->headers[given.shard] = given;
    return shards->count == 1 || read_others(shards, &shards->headers[given.shard], error);
}

void qt_gguf_free_shards(struct qt_gguf_shards *shards) {
    for (size_t i = 0; i < shards->count; i++)
        qt_gguf_free_header(&shards->headers[i]);
    free(shards->headers);
    *shards = (struct qt_gguf_shards){0};
}
