// Writes the packs of a model into a pack file.
#pragma once

#include "dispatch/plan/planner.h"
#include "tuner/gguf/shards.h"

struct qt_written_packs {
    size_t weights; // 0 if the plans have no packs; no file is written then
    uint64_t bytes;
};

// `model` is the path to note in the file. It prints progress, and what goes wrong.
bool qt_write_pack_file(const char *path, const char *model, const struct qt_gguf_shards *shards,
                        struct qt_planner *planner, int threads, struct qt_written_packs *written);
