#include "kernels/x86/amx/support.h"

#include <cpuid.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kernels/cpu.h"

enum { AMX_BF16_BIT = 1 << 22, AMX_TILE_BIT = 1 << 24, AMX_INT8_BIT = 1 << 25 };

struct qt_amx_report qt_read_amx_report(void) {
    struct qt_amx_report report = {0};
    unsigned a, b, c, d;
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &report.cpuid) || !(report.cpuid & AMX_TILE_BIT))
        return report;
    if (__get_cpuid(1, &a, &b, &c, &d) && c & bit_OSXSAVE) {
        __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
        report.saved = (uint64_t)d << 32 | a;
    }
    if (syscall(SYS_arch_prctl, QT_GET_SUPPORTED_STATE, &report.supported) != 0)
        report.supported = 0;
    return report;
}

const char *qt_amx_obstacle(struct qt_amx_report report, uint32_t others) {
    const uint64_t tiles = 1 << QT_TILE_CONFIG_STATE | 1 << QT_TILE_DATA_STATE;
    if (!(report.cpuid & AMX_TILE_BIT))
        return NULL;
    if ((report.saved & tiles) != tiles)
        return "the tile registers are off in XCR0: Linux is older than 5.16, or a hypervisor "
               "withholds them";
    if ((report.supported & tiles) != tiles)
        return "arch_prctl does not offer tile data, as in some sandboxes";
    if (!(others & QT_CPU_AVX512VNNI))
        return "AVX-512 VNNI, which its kernels need too, is off";
    return NULL;
}

uint32_t qt_amx_features(struct qt_amx_report report, uint32_t others) {
    if (!(report.cpuid & AMX_TILE_BIT) || qt_amx_obstacle(report, others))
        return 0;
    return (report.cpuid & AMX_INT8_BIT ? QT_CPU_AMX_INT8 : 0) |
           (report.cpuid & AMX_BF16_BIT && others & QT_CPU_AVX512BF16 ? QT_CPU_AMX_BF16 : 0);
}
