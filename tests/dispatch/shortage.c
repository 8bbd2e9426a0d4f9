#include "tests/dispatch/shortage.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

static atomic_int countdown;

void shortage_begin(int granted) {
    countdown = granted + 1;
}

bool shortage_end(void) {
    return atomic_exchange(&countdown, 0) <= 0;
}

static bool fails(void) {
    if (countdown <= 0 || --countdown)
        return false;
    errno = ENOMEM;
    return true;
}

// clang-format off
#define WRAP(result, name, failure, parameters, arguments) \
    result __real_##name parameters; \
    result __wrap_##name parameters { return fails() ? (failure) : __real_##name arguments; }

WRAP(void *, malloc, NULL, (size_t size), (size))
WRAP(void *, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(void *, reallocarray, NULL, (void *old, size_t count, size_t size), (old, count, size))
WRAP(void *, aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
WRAP(int, posix_memalign, ENOMEM, (void **out, size_t alignment, size_t size), (out, alignment, size))
WRAP(void *, mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset))
// clang-format on
