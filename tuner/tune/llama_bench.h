// One run of a model in llama.cpp's own benchmark.
#pragma once

#include "tuner/measure/harness.h"
#include "tuner/verdict/verdict.h"

struct qt_llama_bench {
    char program[PATH_MAX];
    const char *model, *db;
    char *preload; // the value of LD_PRELOAD that adds the hook
};

// Sets the program: the llama-bench that belongs to this ggml.
bool qt_find_llama_bench(const struct qt_ggml_place *place, struct qt_llama_bench *bench);

struct qt_llama_setup {
    enum qt_way way;
    int threads, micro_batch;
    bool flash_attention, quantized_cache;
};

struct qt_llama_load {
    int tokens[QT_PHASE_COUNT]; // 0 leaves a phase out
    int depth;
};

struct qt_llama_times {
    double seconds[QT_PHASE_COUNT]; // for one token
    double elapsed;                 // with loading and warming up
    bool busy;                      // other processes took CPUs that its threads needed
};

// It is ended at `deadline`, a time of qt_now(). QT_OUTCOME_ERROR sets `error` and prints nothing.
enum qt_outcome qt_run_llama_bench(const struct qt_llama_bench *bench,
                                   const struct qt_llama_setup *setup,
                                   const struct qt_llama_load *load, double deadline,
                                   struct qt_llama_times *times, struct qt_error *error);
