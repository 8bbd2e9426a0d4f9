// What the fuzz targets share.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *condition);

// A path of that name in a scratch folder, which is removed at exit.
const char *fuzz_path(const char *name);
void fuzz_write(const char *path, const void *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
