// What running a whole model has shown: its speed with and without qtune, and the best settings.
#pragma once

#include "db/db.h"
#include "dispatch/machine/machine.h"
#include "tuner/gguf/model.h"
#include "variants/operation.h"

enum qt_phase { QT_GENERATION, QT_PROMPTING, QT_PHASE_COUNT };

// The ways to run a model: on llama.cpp alone, on qtune's defaults, and on the database.
enum qt_way { QT_STOCK, QT_UNTUNED, QT_TUNED, QT_WAY_COUNT };

enum qt_context { QT_EMPTY_CONTEXT, QT_DEEP_CONTEXT, QT_CONTEXT_COUNT };

// Flags of llama.cpp. The last changes the answers, and so is only ever reported.
enum qt_setting {
    QT_THREADS,
    QT_BATCH_THREADS,
    QT_MICRO_BATCH,
    QT_FLASH_ATTENTION,
    QT_QUANTIZED_CACHE,
    QT_SETTING_COUNT
};

enum { QT_FLASH_OFF = 1, QT_FLASH_ON = 2 };
enum { QT_USUAL_MICRO_BATCH = 512, QT_GAIN_UNIT = 1000 };

struct qt_model_speed {
    int64_t tokens[QT_PHASE_COUNT], depth;
    int64_t rounds;                                    // 0: nothing was measured
    int64_t nanoseconds[QT_WAY_COUNT][QT_PHASE_COUNT]; // for one token
};

// The numbers are stored as the figures of a finding.
struct qt_model_verdict {
    char model[256]; // the name of its file
    char revision[QT_ID_SIZE];
    int64_t threads; // of the speeds
    int64_t busy;    // other processes took CPUs that it needed
    int64_t lost;    // the tuned plan lost to the defaults, and is vetoed
    int64_t failed;  // it lost by a crash or a hang
    int64_t formats; // the qt_format_bit of each of the model's shapes
    struct qt_model_speed speeds[QT_CONTEXT_COUNT];
    struct {
        int64_t value; // 0: not measured
        int64_t gain;  // over llama.cpp's default, in QT_GAIN_UNIT
    } settings[QT_SETTING_COUNT];

    // These are no figures.
    int64_t measured_at;
    bool on_other_threads; // than the machine's likeliest count
};

// A figure has 53 bits. Two formats that share one only make a verdict stale sooner.
static inline int64_t qt_format_bit(const struct qt_shape *shape) {
    enum { BITS = 53, BITS_APART = 32 };
    return INT64_C(1) << (BITS_APART * qt_operation_index(shape->operation) + shape->format) % BITS;
}

#define QT_MODEL_VERDICT "verdict" // the kind of its finding

// Models with the same shapes share a verdict, where as many CPUs may be used.
// A verdict on other threads than the machine's likeliest count stands beside the usual one.
struct qt_label qt_verdict_subject(const struct qt_model *model, const struct qt_machine *machine,
                                   int threads);

// The finding points into the verdict and the subject.
struct qt_db_finding qt_verdict_finding(struct qt_model_verdict *verdict, const char *subject);

struct qt_model_verdicts {
    struct qt_model_verdict *at; // the caller frees it
    int count;
};

// This machine's, about one model or, with NULL, about all.
bool qt_read_verdicts(struct qt_db *db, const struct qt_model *model,
                      const struct qt_machine *machine, struct qt_model_verdicts *verdicts);

// NULL if none of them was measured on that many threads.
const struct qt_model_verdict *qt_verdict_on(const struct qt_model_verdicts *verdicts, int threads);
