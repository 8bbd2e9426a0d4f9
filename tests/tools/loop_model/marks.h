// What core.py looks for in the trace and in the output of a probe.
#pragma once

#include <link.h>
#include <stdio.h>

// Each call opens or closes a piece.
#ifdef __x86_64__
void loop_probe_mark(void); // in x86_steps.c
#else
__attribute__((noinline)) static void loop_probe_mark(void) {
    __asm__ volatile("" ::: "memory");
}
#endif

// For dl_iterate_phdr, at the end of a run.
static int print_module(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    printf("module %zu %s\n", (size_t)info->dlpi_addr, info->dlpi_name);
    return 0;
}
