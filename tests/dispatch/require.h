// Assertions for code that runs in a child process, where cmocka's cannot be used.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : unmet(__FILE__, __LINE__, #condition))

static inline _Noreturn void unmet(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
    _exit(1);
}
