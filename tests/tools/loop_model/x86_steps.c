// Traces the probe on this CPU, since qemu has neither AVX-512 nor AMX. Between two marks the trap
// flag stops at every instruction. Tile instructions are logged and then passed over, which
// changes the sums but no branch.
//
// The log goes to standard error. It has 17 words for each instruction, the registers from R8 to
// RIP in the order of ucontext_t. A record of zeros ends a piece.
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <ucontext.h>

#include "kernels/cpu.h"
#include "kernels/x86/amx/support.h"

enum { TRAP_FLAG = 0x100, WORDS = REG_RIP + 1 };

// The registry is to list the AMX kernels wherever their vector instructions run.
uint32_t __wrap_qt_amx_features(struct qt_amx_report report, uint32_t others) {
    (void)report;
    return others & QT_CPU_AVX512VNNI ? QT_CPU_AMX_INT8 : 0;
}

// 0 for any other instruction. They have a three-byte VEX prefix, and are in the map 0F38.
static int tile_instruction_length(const uint8_t *code) {
    if (code[0] != 0xc4 || (code[1] & 31) != 2 ||
        (code[3] != 0x49 && code[3] != 0x4b && code[3] != 0x5c && code[3] != 0x5e))
        return 0;
    // Inside a kernel, every operand in memory has a base and an index.
    static const int operand_bytes[] = {1, 2, 5, 0};
    return 5 + operand_bytes[code[4] >> 6];
}

static void log_step(int number, siginfo_t *info, void *context) {
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    int length;
    do {
        (void)fwrite(registers, sizeof *registers, WORDS, stderr);
        length = tile_instruction_length((const uint8_t *)registers[REG_RIP]);
        registers[REG_RIP] += length;
    } while (length);
}

__attribute__((constructor)) static void handle_traps(void) {
    static char buffer[1 << 20];
    (void)setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = log_step, .sa_flags = SA_SIGINFO}, NULL);
}

void loop_probe_mark(void) {
    const bool was_on = __builtin_ia32_readeflags_u64() & TRAP_FLAG;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() ^ TRAP_FLAG);
    if (was_on)
        (void)fwrite((greg_t[WORDS]){0}, sizeof(greg_t), WORDS, stderr);
}
