#include "variants/matmul/parameters.h"

#include <stdatomic.h>

// Each is the best by several percent: on Zen 3, Zen 4 and Zen 5. Of the CPUs with AVX-512, only
// Zen 4 has GFNI and BF16 but no AVX-VNNI. Its own prefetcher is slowed down by any help.
static int prefetch_bytes_for(uint32_t features) {
    const uint32_t zen_4 = QT_CPU_GFNI | QT_CPU_AVX512BF16;
    if (!(features & QT_CPU_AVX512BW))
        return 2048;
    return (features & (zen_4 | QT_CPU_AVXVNNI)) == zen_4 ? QT_NO_PREFETCH : 8192;
}

static int usual_prefetch_bytes(void) {
    static atomic_int known; // asking the CPU is slow in a virtual machine
    int bytes = atomic_load_explicit(&known, memory_order_relaxed);
    if (!bytes)
        known = bytes = prefetch_bytes_for(qt_cpu_features());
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
