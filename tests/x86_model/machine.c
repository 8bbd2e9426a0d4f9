// What CPUID, XCR0 and arch_prctl say on the modelled machine. The linker's --wrap leads here.
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "kernels/cpu.h"
#include "kernels/x86/amx/support.h"
#include "tests/x86_model/model.h"

enum {
    VECTOR_FEATURES = QT_CPU_AVX2 | QT_CPU_AVXVNNI | QT_CPU_AVX512BW | QT_CPU_AVX512VNNI |
                      QT_CPU_GFNI | QT_CPU_AVX512BF16,
    AMX_IN_CPUID = 1 << 22 | 1 << 24 | 1 << 25,
    TILE_STATE = 1 << QT_TILE_CONFIG_STATE | 1 << QT_TILE_DATA_STATE,
    SIGNAL_FRAME_BYTES = 11952, // with tile data
};

static atomic_bool permitted;
static const char *fault;

__attribute__((constructor(101))) static void read_fault(void) {
    fault = getenv("AMX_MODEL");
}

void model_set_fault(const char *name) {
    fault = name;
}

bool model_has_fault(const char *name) {
    return fault && strcmp(fault, name) == 0;
}

bool model_is_permitted(void) {
    return permitted;
}

struct qt_amx_report __wrap_qt_read_amx_report(void) {
    return (struct qt_amx_report){model_has_fault("absent") ? 0 : AMX_IN_CPUID,
                                  model_has_fault("no-xcr0") ? 0 : TILE_STATE,
                                  model_has_fault("sandbox") ? 0 : TILE_STATE};
}

// The model itself needs AVX2.
uint32_t __real_qt_cpu_features(void);
uint32_t __wrap_qt_cpu_features(void) {
    if (!(__real_qt_cpu_features() & QT_CPU_AVX2))
        return 0;
    return VECTOR_FEATURES | qt_amx_features(__wrap_qt_read_amx_report(), VECTOR_FEATURES);
}

// Linux looks at the alternate stacks of all threads, and the model at the caller's.
static long request_tile_data(void) {
    stack_t stack;
    const bool too_small = sigaltstack(NULL, &stack) == 0 && !(stack.ss_flags & SS_DISABLE) &&
                           stack.ss_size < SIGNAL_FRAME_BYTES;
    if (too_small || model_has_fault("refusing")) {
        errno = too_small ? ENOSPC : EPERM;
        return -1;
    }
    permitted = true;
    return 0;
}

long __real_syscall(long number, ...);
long __wrap_syscall(long number, long a, void *b, long c, long d, long e, long f) {
    if (number == SYS_arch_prctl && (int)a == QT_REQUEST_STATE)
        return (int)(intptr_t)b == QT_TILE_DATA_STATE ? request_tile_data() : -1;
    if (number != SYS_arch_prctl || (int)a != QT_GET_PERMITTED_STATE)
        return __real_syscall(number, a, b, c, d, e, f);
    *(uint64_t *)b = permitted ? TILE_STATE : 1 << QT_TILE_CONFIG_STATE;
    return 0;
}
