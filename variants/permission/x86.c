#include "variants/permission/permission.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/x86/amx/support.h"

static _Atomic(const char *) refusal;

// Under a hypervisor CPUID takes microseconds, so its answer is kept.
static uint32_t offered;

static void find_offered(void) {
    offered = qt_cpu_features() & QT_CPU_ON_REQUEST;
}

static uint32_t offered_features(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_offered);
    return offered;
}

uint32_t qt_granted_features(void) {
    uint64_t permitted = 0;
    if (!offered_features() || syscall(SYS_arch_prctl, QT_GET_PERMITTED_STATE, &permitted) != 0)
        return 0;
    return permitted >> QT_TILE_DATA_STATE & 1 ? offered_features() : 0;
}

static void request(void) {
    if (offered_features() && syscall(SYS_arch_prctl, QT_REQUEST_STATE, QT_TILE_DATA_STATE) != 0)
        refusal = errno == ENOSPC ? "Linux refuses tile data, since a thread's alternate signal "
                                    "stack is too small for it"
                                  : "Linux refuses the arch_prctl request for tile data";
}

void qt_request_features(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, request);
}

const char *qt_why_refused(void) {
    const char *why = refusal;
    return why || offered_features() ? why
                                     : qt_amx_obstacle(qt_read_amx_report(), qt_cpu_features());
}
