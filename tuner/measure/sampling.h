// Which part of a target is timed, and where its stored operand lies meanwhile.
#pragma once

#include "dispatch/machine/machine.h"
#include "tuner/measure/trial.h"
#include "tuner/operations/adapter.h"

// Up to this n a run may be bound by memory, and so it rotates through copies of its operand.
enum { QT_LARGEST_SMALL_BATCH = 32 };

struct qt_sampling {
    int64_t small_batch_elements, large_batch_elements; // to aim for; 0: the whole target
    int threads;                                        // the most that share it
    size_t rotation_bytes;
};

struct qt_trial qt_trial_of(const struct qt_target *target, int n, int threads,
                            const struct qt_sampling *sampling);

// Of a trial's operands, each once and at its largest.
double qt_operand_bytes(const struct qt_trial *trial);

// A multiple of the last-level caches. It is less, with a note, only if so many sets of copies
// would take over half of the available memory, which is 0 if unknown.
size_t qt_rotation_bytes(const struct qt_machine *machine, int multiple, int sets,
                         int64_t available);

// About how long a race at this n takes, beside the others of its target.
static inline double qt_effort(int n) {
    return 1 + n / 128.0;
}
