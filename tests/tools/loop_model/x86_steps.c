// Traces a probe on this CPU, since qemu has neither AVX-512 nor AMX. Between two marks the trap
// flag stops at every instruction. Those of AVX-512 and AMX are logged and passed over, so AVX2 is
// enough. That changes the sums but no branch. Only moves and a few instructions on masks are
// carried out, because compilers also copy structs and keep scalars with them.
//
// The log goes to standard error. It has 17 words for each instruction, the registers from R8 to
// RIP in the order of ucontext_t. A record of zeros ends a piece.
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "kernels/cpu.h"

enum {
    ZERO_FLAG = 0x40,
    TRAP_FLAG = 0x100,
    WORDS = REG_RIP + 1,
    VEX2 = 0xc5,
    VEX3 = 0xc4,
    EVEX = 0x62
};

// The registries are to list every kernel.
uint32_t __wrap_qt_cpu_features(void) {
    return UINT32_MAX;
}

// By its number in an instruction.
static greg_t *general_register(mcontext_t *context, int number) {
    static const int first[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX,
                                REG_RSP, REG_RBP, REG_RSI, REG_RDI};
    return &context->gregs[number < 8 ? first[number] : REG_R8 + number - 8];
}

// The CPU has the first 32 bytes of the first 16 vector registers, and this array has the rest.
static uint8_t vectors[32][64];

// Where XSAVE has put 16 bytes of a register. It leaves out a part of the state that is all zeros.
static uint8_t *saved_half(mcontext_t *context, int number, int half) {
    enum { PARTS_IN_USE = 512 };
    uint8_t *area = (uint8_t *)context->fpregs, *part = area + (half ? 576 : 160);
    if (!(area[PARTS_IN_USE] & 2 << half))
        memset(part, 0, 16 * 16);
    area[PARTS_IN_USE] |= 2 << half;
    return part + 16 * number;
}

// A register that has changed was written by an AVX instruction, which clears the rest of it.
static const uint8_t *read_vector(mcontext_t *context, int number) {
    for (int half = 0; number < 16 && half < 2; half++) {
        if (memcmp(vectors[number] + 16 * half, saved_half(context, number, half), 16) != 0)
            memset(vectors[number] + 32, 0, 32);
        memcpy(vectors[number] + 16 * half, saved_half(context, number, half), 16);
    }
    return vectors[number];
}

static void write_vector(mcontext_t *context, int number, const void *from, size_t bytes) {
    memmove(vectors[number], from, bytes);
    memset(vectors[number] + bytes, 0, sizeof *vectors - bytes);
    for (int half = 0; number < 16 && half < 2; half++)
        memcpy(saved_half(context, number, half), vectors[number] + 16 * half, 16);
}

// The ModRM byte, with the SIB byte and the displacement that follow it.
struct operand {
    int length;
    uint8_t *address; // NULL for a register
};

// `extension` has the high bits of the base and the index. A displacement of one byte counts units.
static struct operand decode_operand(mcontext_t *context, const uint8_t *modrm, int extension,
                                     int unit) {
    const int mode = *modrm >> 6, has_sib = (*modrm & 7) == 4, base = modrm[has_sib] & 7;
    if (mode == 3)
        return (struct operand){1, NULL};
    const bool has_base = mode || base != 5;
    const int bytes = mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0, length = 1 + has_sib + bytes;
    int32_t displacement = mode == 1 ? (int8_t)modrm[length - 1] * unit : 0;
    if (bytes == 4)
        memcpy(&displacement, modrm + 1 + has_sib, sizeof displacement);
    uintptr_t address = has_base  ? (uintptr_t)*general_register(context, base | extension % 2 * 8)
                        : has_sib ? 0
                                  : (uintptr_t)modrm + length;
    const int index = has_sib ? (modrm[1] >> 3 & 7) | extension / 2 * 8 : 4;
    if (index != 4)
        address += (uintptr_t)*general_register(context, index) << (modrm[1] >> 6);
    return (struct operand){length, (uint8_t *)address + displacement};
}

static bool is_among(int opcode, const char *opcodes) {
    return opcode && strchr(opcodes, opcode);
}

// Returns the length of an instruction with the prefix EVEX.
static int pass_over_vector(mcontext_t *context, const uint8_t *code) {
    const int map = code[1] & 7, opcode = code[4], extension = ~code[1] >> 5 & 3;
    const int prefix = code[2] & 3, mask = code[3] & 7;
    const bool is_scalar = map == 1 && prefix == 1 && is_among(opcode, "\x6e\x7e\xd6");
    const bool is_whole =
        map == 1 && !mask && is_among(opcode, prefix ? "\x6f\x7f" : "\x10\x11\x28\x29");
    const int bytes = is_scalar ? 4 << (code[2] >> 7) : 16 << (code[3] >> 5 & 3);
    const struct operand operand = decode_operand(context, code + 5, extension, bytes);
    const int own = (code[5] >> 3 & 7) | (~code[1] >> 4 & 8) | (~code[1] & 16);
    const int other = (code[5] & 7) | extension << 3;
    const bool stores = is_among(opcode, "\x11\x29\x7e\x7f\xd6");
    if ((is_scalar || is_whole) && operand.address && stores)
        memcpy(operand.address, read_vector(context, own), bytes);
    else if ((is_scalar || is_whole) && operand.address)
        write_vector(context, own, operand.address, bytes);
    else if (is_scalar && stores)
        memcpy(memset(general_register(context, other % 16), 0, 8), read_vector(context, own),
               bytes);
    else if (is_scalar)
        write_vector(context, own, general_register(context, other % 16), bytes);
    else if (is_whole)
        write_vector(context, stores ? other : own, read_vector(context, stores ? own : other),
                     bytes);
    return 5 + operand.length +
           (map == 3 || (map == 1 && is_among(opcode, "\x70\x71\x72\x73\xc2\xc4\xc5\xc6")));
}

// KXOR, KMOV and KORTEST on 8 or 16 bits, whose opcode comes after a VEX prefix of two or three
// bytes. Returns the length from the opcode on.
static int run_mask_instruction(mcontext_t *context, const uint8_t *code, int extension) {
    static uint16_t masks[8];
    const int bytes = code[-1] & 3 ? 1 : 2, own = code[1] >> 3 & 7, other = code[1] & 7;
    const uint16_t all = (1 << 8 * bytes) - 1;
    const struct operand operand = decode_operand(context, code + 1, extension & 3, 1);
    uint16_t source =
        *code == 0x92 ? *general_register(context, other | extension % 2 * 8) : masks[other];
    if (operand.address && *code == 0x90)
        memcpy(&source, operand.address, bytes);
    if (operand.address && *code == 0x91)
        memcpy(operand.address, &masks[own], bytes);
    else if (*code == 0x93)
        *general_register(context, own | extension / 4 * 8) = source & all;
    else if (*code == 0x98)
        context->gregs[REG_EFL] =
            (context->gregs[REG_EFL] & ~ZERO_FLAG) | ((masks[own] | source) & all ? 0 : ZERO_FLAG);
    else
        masks[own] = (*code == 0x47 ? source ^ masks[~code[-1] >> 3 & 7] : source) & all;
    return 1 + operand.length;
}

// False for an instruction that is left to the CPU.
static bool pass_over(mcontext_t *context) {
    const uint8_t *code = (const uint8_t *)context->gregs[REG_RIP];
    if (code[0] == EVEX) {
        context->gregs[REG_RIP] += pass_over_vector(context, code);
        return true;
    }
    if (code[0] != VEX2 && code[0] != VEX3)
        return false;
    const int prefix = code[0] == VEX2 ? 2 : 3, map = prefix == 2 ? 1 : code[1] & 31;
    const int extension = ~code[1] >> 5 & (prefix == 2 ? 4 : 7);
    if (map == 1 && is_among(code[prefix], "\x47\x90\x91\x92\x93\x98"))
        context->gregs[REG_RIP] += prefix + run_mask_instruction(context, code + prefix, extension);
    else if (map == 2 && is_among(code[prefix], "\x49\x4b\x5c\x5e")) // AMX
        context->gregs[REG_RIP] += prefix + 1 + decode_operand(context, code + 4, 0, 1).length;
    else
        return false;
    return true;
}

static void log_step(int number, siginfo_t *info, void *interrupted) {
    (void)number, (void)info;
    mcontext_t *context = &((ucontext_t *)interrupted)->uc_mcontext;
    do
        (void)fwrite(context->gregs, sizeof(greg_t), WORDS, stderr);
    while (pass_over(context));
}

// Outside the marks, a kernel's lookup may copy its result with AVX-512.
static void stand_in(int number, siginfo_t *info, void *interrupted) {
    (void)number, (void)info;
    if (!pass_over(&((ucontext_t *)interrupted)->uc_mcontext))
        abort();
}

__attribute__((constructor)) static void handle_traps(void) {
    static char buffer[1 << 20];
    (void)setvbuf(stderr, buffer, _IOFBF, sizeof buffer);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = log_step, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = stand_in, .sa_flags = SA_SIGINFO}, NULL);
}

void loop_probe_mark(void) {
    const bool was_on = __builtin_ia32_readeflags_u64() & TRAP_FLAG;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() ^ TRAP_FLAG);
    if (was_on)
        (void)fwrite((greg_t[WORDS]){0}, sizeof(greg_t), WORDS, stderr);
}
