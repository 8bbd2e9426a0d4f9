#include "variants/matmul/parameters.h"

#include <stdatomic.h>

// Each is the better of the two by several percent: the first on Zen 5, and the second on Zen 3.
static int usual_prefetch_bytes(void) {
    static atomic_int known; // asking the CPU is slow in a virtual machine
    int bytes = atomic_load_explicit(&known, memory_order_relaxed);
    if (!bytes)
        known = bytes = qt_cpu_features() & QT_CPU_AVX512BW ? 8192 : 3072;
    return bytes;
}

int qt_matmul_parameter(const struct qt_matmul_problem *problem, enum qt_matmul_parameter parameter,
                        int threads) {
    if (problem->parameters && problem->parameters->values[parameter])
        return problem->parameters->values[parameter];
    switch (parameter) {
    case QT_PREFETCH_BYTES:
        return usual_prefetch_bytes();
    case QT_PORTION_WEIGHTS: // the larger a team, the likelier it has a slow thread to relieve
        return QT_MAX((512 << 10) / threads, 32 << 10);
    case QT_BLOCK_KIB:
        return 1 << 20; // no limit
    default:
        return 1;
    }
}
