// All that validation found out, and what follows from it.
#pragma once

#include "dispatch/machine/machine.h"
#include "kernels/format.h"
#include "tuner/validate/workload.h"

enum qt_run_id { QT_RUN_STOCK, QT_RUN_CHECKED, QT_RUN_HOOKED, QT_RUN_CONTROL, QT_RUN_COUNT };

enum { QT_CHECK_SAMPLES = 32 };

struct qt_model_run {
    bool started, finished;
    struct qt_error error; // why it started and did not finish
    struct qt_server_remains remains;
    struct qt_transcript transcript;
    json_t *embeddings; // in place of the transcript
    struct qt_speed speed;
};

struct qt_evidence {
    const char *model;
    bool formats[QT_FORMAT_COUNT]; // that the model multiplies
    bool only_embeds;
    const char *cache_type;
    const char *const
        *control_flags; // that set the control apart from the stock run; NULL ends them
    struct qt_machine machine;
    char host_build[64];
    int threads;    // 0: llama.cpp's choice
    json_t *verify; // what `qtune verify --json` printed, or NULL
    struct qt_error verify_error;
    struct qt_model_run runs[QT_RUN_COUNT];
};

extern const char *const qt_run_names[QT_RUN_COUNT];

// The result, as `qtune validate --json` prints it. It has `passed`, and `failures` to say why not.
json_t *qt_judge(const struct qt_evidence *evidence);
