#include "tuner/measure/sampling.h"

#include "tuner/cli/output.h"

struct qt_trial qt_trial_of(const struct qt_target *target, int n, int threads,
                            const struct qt_sampling *sampling) {
    const struct qt_operation *operation = target->shape.operation;
    const bool small = n <= QT_LARGEST_SMALL_BATCH;
    const int64_t elements =
        small ? sampling->small_batch_elements : sampling->large_batch_elements;
    const struct qt_shape shape =
        elements && operation->sample
            ? operation->sample(&target->shape, target->together, elements, sampling->threads)
            : target->shape;
    return (struct qt_trial){.shape = shape,
                             .scale = operation->multiply_adds(&target->shape, n) /
                                      operation->multiply_adds(&shape, n),
                             .weights = target->weights,
                             .rotation_bytes = small ? sampling->rotation_bytes : 0,
                             .n = n,
                             .threads = threads};
}

double qt_operand_bytes(const struct qt_trial *trial) {
    const struct qt_shape *shape = &trial->shape;
    const struct qt_operation *operation = shape->operation;
    const enum qt_hold largest = qt_has_weights(operation) ? QT_HOLD_EXPANDED : QT_HOLD_NATIVE;
    return (double)operation->stored_bytes(shape, largest) +
           (double)operation->input_bytes(shape, trial->n) +
           (double)qt_output_count(shape, trial->n) * sizeof(float);
}

size_t qt_rotation_bytes(const struct qt_machine *machine, int multiple, int sets,
                         int64_t available) {
    // Outer caches that the CPU does not report, as Arm's system caches, hold up to this much.
    enum { ASSUMED_CACHE = 32 << 20 };
    const int64_t wanted = QT_MAX(machine->cache_bytes, ASSUMED_CACHE) * multiple;
    const int64_t room = available / 2 / sets;
    if (!available || wanted <= room)
        return wanted;
    qt_note("memory is short, so small batches are timed partly from the cache");
    return room;
}
