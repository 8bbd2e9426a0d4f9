// What is measured, and what a worker process is asked and answers. Workers are forks, so
// pointers to what existed before they started hold in them too.
#pragma once

#include "tuner/gguf/model.h"
#include "tuner/measure/stopwatch.h"
#include "variants/matmul/variant.h"

// The weights that stand for a group. Those of a group without a path are random.
struct qt_subject {
    const struct qt_model_group *group;
    int64_t rows;          // of each matrix: all of the group's, or a sample
    int matrices;          // 1, or the experts that one product visits
    size_t rotation_bytes; // successive products read copies that fill this much; 0: one copy
};

struct qt_trial {
    struct qt_subject subject;
    int n, threads;
    bool one_hot;    // column j is 1 at depth j and 0 elsewhere
    bool exhaustive; // the check covers every output, not a sample
};

enum qt_kind {
    QT_KIND_VARIANT,
    QT_KIND_PLAIN, // ggml on the file's own blocks: handoff/vecdot
    QT_KIND_HOST,  // ggml as llama.cpp would run it, repacked or through BLAS: handoff/host
    QT_KIND_PEAK,
    QT_KIND_READ,
};

struct qt_candidate {
    enum qt_kind kind;
    const struct qt_matmul_variant *variant;
    int host;         // plain and host: which ggml
    uint32_t allowed; // peak: the CPU features that it may use
    int streams;      // read: places that each thread reads side by side
    bool prefetch;    // read: each stream asks for its lines ahead of time
};

static inline bool qt_runs_in_ggml(const struct qt_candidate *candidate) {
    return candidate->kind == QT_KIND_PLAIN || candidate->kind == QT_KIND_HOST;
}

enum { QT_MAX_REPEATS = 512, QT_MAX_MATRICES = 8, QT_PATH_NAME_SIZE = 32 };

struct qt_request {
    struct qt_trial trial;
    struct qt_candidate candidate;
    int repeats; // products back to back; 0: one, whose result is checked
};

enum qt_verdict {
    QT_VERDICT_TIMED,
    QT_VERDICT_AS_PLAIN, // llama.cpp has no other path for this product
    QT_VERDICT_FAILED,   // the candidate is at fault
    QT_VERDICT_ERROR,    // something else is, such as the model's file
};

struct qt_reply {
    enum qt_verdict verdict;
    struct qt_lap lap;            // of all repeats
    double work;                  // of one repeat of a probe: operations or bytes
    char path[QT_PATH_NAME_SIZE]; // ggml's way: "CPU", "CPU_REPACK", "BLAS"
    char problem[1024];
};
