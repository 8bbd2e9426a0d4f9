// What is measured, and what a worker process is asked and answers. Workers are forks, so
// pointers to what existed before they started are valid in them too.
#pragma once

#include "tuner/gguf/model.h"
#include "tuner/measure/stopwatch.h"
#include "variants/parameters.h"

// The operands and threads on which subjects are checked and timed.
struct qt_trial {
    struct qt_shape shape;                // that runs: the target's own, or a sample of it
    double scale;                         // the target's work over that of the shape
    const struct qt_model_group *weights; // the source of the stored operand; NULL: it is random
    size_t rotation_bytes; // successive runs read copies that fill this much; 0: one copy
    int n, threads;
    bool one_hot;    // as in struct qt_check
    bool exhaustive; // the check covers every output, not a sample
    bool searches;   // its subjects bring their own parameters, in place of those found so far
};

#define QT_BLAS_PATH "BLAS" // the path of a handoff that ggml ran there

enum qt_kind { QT_KIND_CANDIDATE, QT_KIND_PEAK, QT_KIND_READ };

// What is timed: a candidate, or a probe of one of the machine's limits.
struct qt_subject {
    enum qt_kind kind;
    const struct qt_candidate *candidate;
    int peer; // a handoff: in which ggml
    const struct qt_peak *peak;
    uint32_t allowed;                // the peak: the CPU features that it may use
    int streams;                     // reading: places that each thread reads side by side
    bool prefetch;                   // reading: each stream asks for its lines ahead of time
    struct qt_parameters parameters; // a variant
};

static inline bool qt_runs_in_ggml(const struct qt_subject *subject) {
    return subject->candidate && subject->candidate->is_handoff;
}

static inline bool qt_is_variant(const struct qt_subject *subject) {
    return subject->candidate && !subject->candidate->is_handoff;
}

enum { QT_MAX_REPEATS = 512, QT_PATH_NAME_SIZE = 32 };

struct qt_request {
    struct qt_trial trial;
    struct qt_subject subject;
    int repeats; // runs back to back; 0: one, whose result is checked
};

enum qt_verdict {
    QT_VERDICT_TIMED,
    QT_VERDICT_AS_PLAIN, // llama.cpp would neither repack these weights nor give them to BLAS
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

// These run inside a worker, and keep their operands and threads for the next request. The first
// takes variants and probes, and the second handoffs.
struct qt_peer;
void qt_answer_own(const struct qt_request *request, struct qt_reply *reply);
void qt_answer_in_ggml(struct qt_peer *peer, const struct qt_request *request,
                       struct qt_reply *reply);
