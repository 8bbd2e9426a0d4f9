// Whether AMX can run here. The CPU, the operating system and Linux's arch_prctl all have a say.
#pragma once

#include <stdint.h>

// From Linux 5.16's headers, which a builder may lack.
enum {
    QT_GET_SUPPORTED_STATE = 0x1021, // ARCH_GET_XCOMP_SUPP
    QT_GET_PERMITTED_STATE = 0x1022, // ARCH_GET_XCOMP_PERM
    QT_REQUEST_STATE = 0x1023,       // ARCH_REQ_XCOMP_PERM
};

// Numbers of the XSAVE state components, and so of bits in XCR0 and in Linux's masks.
enum { QT_TILE_CONFIG_STATE = 17, QT_TILE_DATA_STATE = 18 };

struct qt_amx_report {
    uint32_t cpuid;     // EDX of leaf 7
    uint64_t saved;     // XCR0
    uint64_t supported; // by Linux; 0 where it does not know the question
};

// What this machine says. Only a CPU with AMX gets a system call, and that changes nothing.
struct qt_amx_report qt_read_amx_report(void);

// The AMX features of kernels/cpu.h that follow from a report and the CPU's other features.
uint32_t qt_amx_features(struct qt_amx_report report, uint32_t others);

// Why a CPU that has AMX cannot use it. NULL if it can, or has none.
const char *qt_amx_obstacle(struct qt_amx_report report, uint32_t others);
